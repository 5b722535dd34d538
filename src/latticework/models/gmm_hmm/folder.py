"""The folder of an HMM system.

`hmm.bin` is an array store with the phones, the tree, the front end and the GMMs. `lexicon.txt` is plain
text, and may be edited. `lm.arpa` is a language model of the training transcripts. A hybrid
adds its network as `network.bin`.
"""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from latticework._runtime.digests import digest_file
from latticework._runtime.files import StrPath
from latticework._runtime.store import load_arrays, save_arrays
from latticework.errors import FileError, needs_extra
from latticework.io.lexicon import Lexicon
from latticework.models import Precision
from latticework.models.features import CEPSTRA
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.projection import DIMS, WINDOW, FrontEnd
from latticework.phones.phone_set import PhoneSet, Transitions
from latticework.phones.pronouncer import Pronouncer
from latticework.phones.saved_lexicon import SavedLexicon
from latticework.phones.tree import ContextTree

SYSTEM, LEXICON, LM, NETWORK = FILES = "hmm.bin", "lexicon.txt", "lm.arpa", "network.bin"
SAMPLE_RATES = (8000, 16000)

_KIND, _VERSION = "HMM system", 1
_GMM_FIELDS = ("first", "weights", "means", "variances")
_digest = functools.partial(digest_file, length=16)


def save_hmm(model: HmmModel, folder: Path) -> None:
    """Write the GMM system and its lexicon."""
    model.pronouncer.lexicon.save(folder / LEXICON)
    arrays, meta = pack(model)
    meta |= {"spells": model.pronouncer.spells, "lexicon": _digest(folder / LEXICON)}
    save_arrays(folder / SYSTEM, _KIND, _VERSION, arrays, meta)


def load_hmm(name: StrPath, device: str | None = None, precision: Precision = "auto") -> HmmModel:
    """The GMM system of a folder, or its hybrid if it has a network."""
    model = load_gmm_system(folder := Path(name))
    if not (folder / NETWORK).exists():
        return model
    with needs_extra("models"):
        from latticework.models.gmm_hmm.hybrid import HybridModel
    return HybridModel.load(model, folder / NETWORK, device, exact=precision == "float32")


def load_gmm_system(folder: Path) -> HmmModel:
    """The GMM system of a folder, also of a hybrid's."""
    arrays, meta = load_arrays(folder / SYSTEM, _KIND, _VERSION)
    model, lexicon_digest = unpack(arrays, meta, folder / SYSTEM), _digest(folder / LEXICON)
    model.make_pronouncer = functools.partial(_read_pronouncer, folder / LEXICON, model.phones, meta)
    model.default_lm = folder / LM if (folder / LM).exists() else None
    model.fingerprint = _digest(folder / SYSTEM) + lexicon_digest
    return model


def _read_pronouncer(path: Path, phones: PhoneSet, meta: Mapping[str, Any]) -> Pronouncer:
    if _digest(path) == meta.get("lexicon"):
        return Pronouncer(SavedLexicon(path), phones, bool(meta.get("spells")))
    lexicon = Lexicon.load(path)
    if foreign := [name for name in lexicon.phones if name not in phones]:
        raise FileError(path, f"the model was not trained with the phone {foreign[0]}")
    return Pronouncer(lexicon, phones, bool(meta.get("spells")))


def pack(model: HmmModel) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """All of a model but its pronunciations, for the array store."""
    gmms = {"gmm": model.gmm} | ({"unadapted": model.unadapted} if model.is_adapted else {})
    arrays = {f"{name}.{field}": getattr(gmm, field) for name, gmm in gmms.items() for field in _GMM_FIELDS}
    arrays |= model.tree._asdict() | model.transitions._asdict() | model.front_end._asdict()
    return arrays, {
        "sample_rate": model.sample_rate,
        "phones": model.phones.bases,
        "silence_probability": model.silence_probability,
    }


def unpack(arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any], path: Path) -> HmmModel:
    """The inverse of `pack`, checked so that kernels can trust it. The caller sets `make_pronouncer`."""
    try:
        names = ["gmm", "unadapted"] if "unadapted.first" in arrays else ["gmm"]
        gmms = [Gmm(*(arrays[f"{name}.{field}"] for field in _GMM_FIELDS)) for name in names]
        phones = PhoneSet(meta["phones"])
        model = HmmModel(
            sample_rate=int(meta["sample_rate"]),
            phones=phones,
            tree=ContextTree(*(arrays[field] for field in ContextTree._fields)),
            transitions=Transitions(*(arrays[field] for field in Transitions._fields)),
            front_end=FrontEnd(*(arrays[field] for field in FrontEnd._fields)),
            gmm=gmms[0],
            unadapted=gmms[-1],
            silence_probability=float(meta["silence_probability"]),
            make_pronouncer=lambda: Pronouncer(Lexicon({}), phones, spells=False),
        )
        if _is_sound(model):
            return model
    except (KeyError, TypeError, ValueError, IndexError, OverflowError):
        pass
    raise FileError(path, "the model is damaged: its parts do not fit together")


def _is_sound(model: HmmModel) -> bool:
    if not model.tree.is_sound(len(model.phones)):
        return False
    pdfs = model.tree.num_pdfs
    return (
        model.sample_rate in SAMPLE_RATES
        and 0 < model.silence_probability < 1
        and model.gmm.is_sound(pdfs)
        and model.unadapted.is_sound(pdfs)
        and [(each.dtype, each.shape) for each in model.transitions] == [(np.float32, (pdfs,))] * 2
        and [each.shape for each in model.front_end] == [(DIMS, WINDOW), (CEPSTRA,)]
        and all(np.isfinite(each).all() for each in (*model.transitions, *model.front_end))
    )
