"""Damage each kind of file that we parse, and use whatever still loads.

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=checked python tests/fuzz/fuzz_files.py TRIALS [FIRST_SEED]

Kernels from the usual cache would come without bounds checks. Any error but a LatticeworkError ends the run,
and so does a trial that hangs. It prints, as JSON, how many files of each kind loaded.
"""

import faulthandler
import io
import json
import logging
import math
import os
import sys
import tempfile
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import sentencepiece

sys.path.insert(0, str(Path(__file__).parents[1]))
from fst.fst_helpers import random_fst

import latticework as lw
from latticework import fst
from latticework._runtime.store import load_arrays, save_arrays
from latticework.graph import storage
from latticework.graph.lexicon import lexicon_fst
from latticework.io.lexicon import Lexicon
from latticework.lm import cache as lm_cache
from latticework.lm.scorer import SLOT, STATE, Scorer
from latticework.models.phone_hmm.model import Layer, PhoneHmm
from latticework.models.phone_hmm.spectra import BANDS, STEPS, spectra_of
from latticework.models.phone_hmm.trellis import STATES, place

SENTENCES = ["a bad cab", "a cab", "dab a bad cab", "词 a"]
LETTERS = lw.Vocabulary("_|abcd")
LEXICON = ";;; note\nread 0.5 R IY1 D\nread(2) 1.0 R EH1 D # past\nnew york\t1\tN UW Y\nred\t0.2\tR EH1 D\n"
SPLINTERS = [
    *(b"", b"\n", b" ", b"\t", b"\\", b"-", b"-in", b"-inf", b"nan", b"e", b"e999", b".", b"0", b"#", b'"'),
    *(b"9" * 70, b"2147483647", b"999999999999", b"<s>", b"\x01", b"\xff", "词。".encode(), b"x" * 300),
    *(b"\\end\\", b"ngram 4=0\n", b"a b c d e f ", b"[", b"null", b"1.5"),
]
WORDS = np.concatenate(
    [
        np.array([0, 1, 2, 7, -1, 2**27 - 1, 2**31 - 1], "i4"),
        np.array([3e38, -3e38, np.inf, -np.inf, -2, 1e20, -1e20], "f4").view("i4"),
    ]
)
VALUES = [None, -1, 0, 2**70, 0.5, math.nan, math.inf, "text", [], ["a"], {}]
OPERATIONS = [
    partial(fst.determinize, max_states=200),
    partial(fst.determinize, max_states=200, semiring="log"),
    partial(fst.determinize, max_states=200, keep_best=True),
    partial(fst.remove_epsilons, semiring="log"),
    partial(fst.shortest_distance, semiring="probability"),
    partial(fst.shortest_path, n=5),
    lambda a: fst.compose(a, fst.invert(a)),
    lambda a: fst.closure(fst.concatenate(fst.reverse(a), a)),
    lambda a: fst.Fst.from_text(a.to_text()).to_dot(),
    fst.minimize,
    fst.push,
    fst.sort_states,
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def splice(path, rng):
    """Put pieces of text, or of the file itself, in place of a few bytes."""
    data = bytearray(path.read_bytes())
    for _ in range(rng.geometric(0.7)):
        place, copied = rng.integers(len(data) + 1), data[rng.integers(len(data) + 1) :][: rng.integers(30)]
        data[place : place + pick(rng, [0, 0, 1, 3, 20])] = pick(rng, [*SPLINTERS, copied, rng.bytes(1)])
    rewrite(path, data)


def overwrite_words(data, rng):
    """Change whole 32-bit fields. Those of states and arcs are aligned with the end of the data."""
    words = data[len(data) % 4 :].view(np.int32)
    places = rng.integers(len(words), size=rng.integers(1, 3))
    words[places] = rng.choice(WORDS, len(places))
    return data


def rewrite(path, data):
    path.unlink()  # the old file may still be mapped
    path.write_bytes(data)


def forge(path, kind, rng, checksum=None):
    """Damage a stored file's bytes; or else its content, and give it the checksum to match."""
    if rng.random() < 0.2:
        return splice(path, rng)
    arrays, meta = load_arrays(path, kind, 1)
    if rng.random() < 0.2:
        meta[pick(rng, list(meta))] = pick(rng, VALUES)
    else:
        overwrite_words(pick(rng, list(arrays.values())).reshape(-1).view(np.uint8), rng)
    if checksum:
        meta.pop("checksum")
        meta["checksum"] = checksum(arrays, meta)
    return save_arrays(path, kind, 1, arrays, meta)


@cache
def model():
    return lw.NGramLM.train(SENTENCES)


def use_model(lm, path, rng):
    assert not math.isnan(lm.score([pick(rng, lm.words) for _ in range(20)]))
    lm.save(path.with_suffix(".copy"))


def fst_file(path, rng, format):
    names = fst.SymbolTable(["<eps>", "a", "b"]) if rng.random() < 0.25 else None
    whole = random_fst(rng.integers(10**6), cyclic=rng.random() < 0.8)
    replace(whole, input_symbols=names).save(path, format)
    if format == "text" or rng.random() < 0.3:
        splice(path, rng)
    else:
        rewrite(path, overwrite_words(np.fromfile(path, np.uint8), rng))
    damaged = fst.Fst.load(path)
    for operation in OPERATIONS:
        with suppress(lw.LatticeworkError):
            operation(damaged)


def arpa(path, rng):
    model().save(path)
    splice(path, rng)
    units = pick(rng, ["words", "characters", "verbatim"])
    use_model(lw.NGramLM.train_on_files(path, order=rng.integers(1, 5), units=units), path, rng)
    lm = lw.NGramLM.load(path)
    use_model(lm, path, rng)
    with suppress(lw.LatticeworkError):
        search(lw.compile_graph(LETTERS, lm), rng)


def lexicon(path, rng):
    path.write_text(LEXICON)
    splice(path, rng)
    fst.determinize(lexicon_fst(Lexicon.load(path)))


def store(path, rng):
    """With a checksum of its reader's, which leaves the store to rely on its checks of the layout."""
    save_arrays(
        path, "thing", 1, {"a": np.ones((2, 3)), "b": np.arange(3, dtype=np.uint8)}, {"checksum": "词"}
    )
    data = bytearray(path.read_bytes())
    place, splinter = rng.integers(data.index(b"}}}") + 40), pick(rng, SPLINTERS)[:12]
    data[place : place + len(splinter)] = splinter
    rewrite(path, data)
    for array in load_arrays(path, "thing", 1)[0].values():
        array.tobytes()


@cache
def whole_graph():
    return lw.compile_graph(LETTERS, model())


def search(graph, rng):
    decoder, log_probs = lw.GraphDecoder(graph), 3 * rng.normal(size=(12, len(LETTERS)))
    decoder.decode(log_probs)
    decoder.lattice(log_probs).nbest(3)


def graph(path, rng):
    whole_graph().save(path)
    forge(path, "decoding graph", rng, storage._checksum)
    search(path, rng)


def cache_checksum(arrays, meta):
    words = arrays["words"].tobytes().decode(errors="replace").split("\n")
    scorer = Scorer(arrays["states"].view(STATE), arrays["slots"].view(SLOT))
    return lm_cache.checksum(lm_cache.Compiled(words, meta["order"], scorer))


def cached_model(path, rng):
    model().save(path)
    fingerprint = lw.NGramLM.load(path).fingerprint
    [record] = (each for each in Path("lm").glob("*/entry.json") if path.name in each.read_text())
    forge(tables := record.with_name("tables"), "n-gram cache", rng, cache_checksum)
    record.write_text(
        json.dumps(json.loads(record.read_text()) | {"sizes": {"tables": tables.stat().st_size}})
    )
    lm = lw.NGramLM.load(path)
    lm.score([pick(rng, lm.words) for _ in range(20)])
    if lm.fingerprint == fingerprint:
        raise lw.LatticeworkError("the damaged entry was not used")


def phone_hmm(path, rng):
    sizes = [STEPS * BANDS, 2, 1 + 2 * STATES]
    layers = [Layer(rng.normal(size=(3, a, b)) / 9, np.zeros(b, "f"), 2) for a, b in pairwise(sizes)]
    PhoneHmm(("A", "B"), layers, np.zeros(BANDS, "f"), 0.5, -2.0).save(path)
    forge(path, "phone HMM", rng)
    model = PhoneHmm.load(path)
    scores = model.scores(spectra_of(rng.normal(size=4000).astype("f")))
    place(model.acoustic_scale * scores, [[[0, len(model.phones) - 1]]], np.array([[3.0, 20.0]]))
    assert not np.isnan(scores - model.least_fit).any()


@cache
def whole_pieces():
    options = {"model_type": "bpe", "vocab_size": 12, "normalization_rule_name": "identity", "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES), model_writer=(file := io.BytesIO()), **options
    )
    return file.getvalue()


def pieces(path, rng):
    (path := path.with_suffix(".model")).write_bytes(whole_pieces())
    splice(path, rng)
    vocabulary = lw.Vocabulary.load(path)
    lw.greedy_decode(rng.normal(size=(12, len(vocabulary))), vocabulary)


KINDS = {
    **{f"{format}_fst": partial(fst_file, format=format) for format in ("vector", "const", "text")},
    **{kind.__name__: kind for kind in (arpa, lexicon, store, graph, cached_model, phone_hmm, pieces)},
}


def main(trials, first_seed=0):
    warnings.simplefilter("error")
    logging.disable()
    loaded = dict.fromkeys(KINDS, 0)
    for seed in range(first_seed, first_seed + trials):
        for kind, trial in KINDS.items():
            faulthandler.dump_traceback_later(600, exit=True)  # long enough to compile
            try:
                with suppress(lw.LatticeworkError):
                    trial(Path(f"damaged-{kind}"), np.random.default_rng(seed))
                    loaded[kind] += 1
            except Exception as error:
                error.add_note(f"in the trial of {kind} with seed {seed}")
                raise
    print(json.dumps(loaded))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["LATTICEWORK_CACHE"] = "."
        main(*map(int, sys.argv[1:]))
