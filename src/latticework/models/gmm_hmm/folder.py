"""The folder of an HMM system.

`hmm.bin` is an array store with the phones, the tree, the front end and the GMMs. `lexicon.txt` is plain
text, and may be edited. `lm.arpa` is a language model of the training transcripts. A hybrid
adds its network as `network.bin`.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from latticework._runtime.digests import digest_file
from latticework._runtime.files import StrPath, read_text
from latticework._runtime.store import load_arrays, save_arrays
from latticework.errors import FileError, needs_extra
from latticework.io.lexicon import Lexicon, Pronunciation
from latticework.models import Precision
from latticework.models.features import CEPSTRA, SAMPLE_RATES
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.projection import DIMS, WINDOW, FrontEnd
from latticework.phones.phone_set import PhoneSet, Transitions
from latticework.phones.pronouncer import Pronouncer
from latticework.phones.tree import ContextTree

if TYPE_CHECKING:
    from latticework.lm.ngram import NGramLM

SYSTEM, LEXICON, LM, NETWORK = FILES = "hmm.bin", "lexicon.txt", "lm.arpa", "network.bin"

_KIND, _VERSION = "HMM system", 1
_GMM_FIELDS = ("first", "weights", "means", "variances")
_digest = functools.partial(digest_file, length=16)


def save_hmm(model: HmmModel, lm: "NGramLM | None", folder: Path) -> None:
    if lm is not None:
        lm.save(folder / LM)
    model.pronouncer.lexicon.save(folder / LEXICON)
    arrays, meta = pack(model)
    meta |= {"spells": model.pronouncer.spells, "lexicon": _digest(folder / LEXICON)}
    meta |= {"levelled": True} if model.is_levelled else {}
    save_arrays(folder / SYSTEM, _KIND, _VERSION, arrays, meta)


def load_hmm(name: StrPath, device: str | None = None, precision: Precision = "auto") -> HmmModel:
    """The GMM system of a folder, or its hybrid if it has a network."""
    model = load_gmm_system(folder := Path(name))
    if not (folder / NETWORK).exists():
        return model
    with needs_extra("models"):
        from latticework.models.gmm_hmm.hybrid import load_hybrid
    return load_hybrid(model, folder / NETWORK, device, exact=precision == "float32")


def load_gmm_system(folder: Path) -> HmmModel:
    """The GMM system of a folder, also of a hybrid's."""
    arrays, meta = load_arrays(folder / SYSTEM, _KIND, _VERSION)
    model = unpack(arrays, meta, folder / SYSTEM, functools.partial(_read_pronouncer, folder / LEXICON, meta))
    model.name, model.fingerprint = str(folder), _digest(folder / SYSTEM) + _digest(folder / LEXICON)
    model.is_levelled = bool(meta.get("levelled"))
    model.default_lm = folder / LM if (folder / LM).exists() else None
    return model


def _read_pronouncer(path: Path, meta: Mapping[str, Any]) -> Pronouncer:
    phones, is_edited = PhoneSet(meta["phones"]), _digest(path) != meta.get("lexicon")
    lexicon = Lexicon.load(path) if is_edited else _SavedLexicon(path)
    if is_edited and (foreign := [name for name in lexicon.phones if name not in phones]):
        raise FileError(path, f"the model was not trained with the phone {foreign[0]}")
    return Pronouncer(lexicon, phones, bool(meta.get("spells")))


class _SavedLexicon(Lexicon):
    """A file that is still as `Lexicon.save` wrote it. Parsing it all would take longer than aligning."""

    def __init__(self, path: Path) -> None:
        self._entries = _ParsedOnUse(read_text(path))  # type: ignore[assignment]
        self.path = path


class _ParsedOnUse(Mapping[str, list[Pronunciation]]):
    def __init__(self, text: str) -> None:
        fields = text.replace("\n", "\t").split("\t")[:-1]
        self._words, self._probabilities, self._phones = fields[::3], fields[1::3], fields[2::3]
        self._last_line = dict(zip(self._words, range(len(self._words)), strict=True))

    def __getitem__(self, word: str) -> list[Pronunciation]:
        found, line = [], self._last_line[word]
        while line >= 0 and self._words[line] == word:
            found.append(Pronunciation(tuple(self._phones[line].split()), float(self._probabilities[line])))
            line -= 1
        return found[::-1]

    def __iter__(self) -> Iterator[str]:
        return iter(self._last_line)

    def __len__(self) -> int:
        return len(self._last_line)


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


def unpack(
    arrays: Mapping[str, np.ndarray],
    meta: Mapping[str, Any],
    path: Path,
    pronouncer: Callable[[], Pronouncer],
) -> HmmModel:
    """The inverse of `pack`, checked so that kernels can trust it."""
    try:
        names = ["gmm", "unadapted"] if "unadapted.first" in arrays else ["gmm"]
        gmms = [Gmm(*(arrays[f"{name}.{field}"] for field in _GMM_FIELDS)) for name in names]
        model = HmmModel(
            sample_rate=int(meta["sample_rate"]),
            phones=PhoneSet(meta["phones"]),
            tree=ContextTree(*(arrays[field] for field in ContextTree._fields)),
            transitions=Transitions(*(arrays[field] for field in Transitions._fields)),
            front_end=FrontEnd(*(arrays[field] for field in FrontEnd._fields)),
            gmm=gmms[0],
            unadapted=gmms[-1],
            silence_probability=float(meta["silence_probability"]),
            make_pronouncer=pronouncer,
        )
        if _is_sound(model):
            return model
    except (KeyError, TypeError, ValueError, IndexError, OverflowError):
        pass
    raise FileError(path, "the model is damaged: its parts do not fit together")


def _is_sound(model: HmmModel) -> bool:
    return (
        model.tree.is_sound(len(model.phones))
        and model.sample_rate in SAMPLE_RATES
        and 0 < model.silence_probability < 1
        and model.gmm.is_sound(pdfs := model.tree.num_pdfs)
        and model.unadapted.is_sound(pdfs)
        and [(each.dtype, each.shape) for each in model.transitions] == [(np.float32, (pdfs,))] * 2
        and [each.shape for each in model.front_end] == [(DIMS, WINDOW), (CEPSTRA,)]
        and all(np.isfinite(each).all() for each in (*model.transitions, *model.front_end))
    )
