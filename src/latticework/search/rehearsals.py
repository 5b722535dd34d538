"""Tiny calls that compile the largest kernels of decoding, with the types that real calls have."""

import gc
import tempfile
from pathlib import Path

import numpy as np

from latticework import fst
from latticework._runtime.rehearsal import Rehearsals
from latticework.graph.decoding import DecodingGraph
from latticework.graph.topology import BEGINS_WORD, INSIDE_WORD, NO_COLUMN, Topology
from latticework.io.lexicon import Lexicon
from latticework.lm.arpa_reader import read_arpa
from latticework.lm.ngram import NGramLM
from latticework.search.graph import GraphDecoder
from latticework.vocabulary import Vocabulary


def _one_word() -> fst.Fst:
    words = fst.SymbolTable(["<eps>", "a"])
    return fst.Fst.from_arrays([0], [1], [1], [1], 0, [-np.inf, 0], 0, words, words)


def language_model() -> None:
    with tempfile.TemporaryDirectory() as folder:
        NGramLM.train([["a", "b"]], units="verbatim").save(Path(folder, "lm.arpa"))


def read_language_model() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lm.arpa")
        path.write_text("\\data\\\nngram 1=1\nngram 2=1\n\\1-grams:\n-1 a\n\\2-grams:\n-1 a a\n\\end\\\n")
        read_arpa(path, "utf-8")


def beam_search() -> None:
    from latticework.search.beam import BeamDecoder

    BeamDecoder(Vocabulary("_|a")).decode(np.zeros((3, 3)))


def search() -> None:
    topology = Topology("", np.array([NO_COLUMN, 0]), np.array([INSIDE_WORD, BEGINS_WORD]), *np.zeros((2, 1)))
    GraphDecoder(DecodingGraph.from_fst(_one_word(), topology)).decode(np.zeros((3, 1)))


def determinize() -> None:
    fst.determinize(_one_word())


def compose() -> None:
    fst.compose(_one_word(), _one_word())


def minimize() -> None:
    fst.minimize(fst.closure(_one_word()), push=False)


def pronounce() -> None:
    from latticework.phones.graphones import G2P  # decoding with a cached graph does without it

    G2P.train(Lexicon({"ban": "B AE N", "tab": "T AE B"})).pronounce("bat")


HMM_DECODING: Rehearsals = {
    "latticework.search": search,
    "latticework.fst.subsets": determinize,
    "latticework.fst.composition": compose,
    "latticework.phones.graphones": pronounce,
    "latticework.fst.minimization": minimize,
}


def share(number: int, count: int) -> None:
    """The part of all rehearsals that falls to one of `count` processes, with the most used first."""
    gc.disable()
    for rehearse in [beam_search, language_model, read_language_model, *HMM_DECODING.values()][number::count]:
        rehearse()
