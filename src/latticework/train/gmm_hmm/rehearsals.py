"""Tiny calls that compile the kernels of training's later steps, with the types that real calls have."""

import tempfile
from pathlib import Path

import numpy as np

from latticework._runtime.rehearsal import Rehearsals
from latticework.lm.ngram import NGramLM
from latticework.models.gmm_hmm.fmllr import MapStatistics
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.phones.phone_set import STATES, PhoneSet
from latticework.train.gmm_hmm.mixtures import MOMENTS
from latticework.train.gmm_hmm.tying import grow_tree


def language_model() -> None:
    with tempfile.TemporaryDirectory() as folder:
        NGramLM.train([["a", "b"]], units="verbatim").save(Path(folder, "lm.arpa"))


def tie() -> None:
    phones = PhoneSet(["a"])
    contexts = np.arange(len(phones), dtype=np.int32).repeat(3).reshape(-1, 3)
    grow_tree(phones, contexts, np.ones((len(phones), STATES, MOMENTS)), 0)


def adapt() -> None:
    MapStatistics.expected(Gmm.flat(1), np.ones(1)).best_map()


HMM_TRAINING: Rehearsals = {
    "latticework.lm": language_model,
    "latticework.train.gmm_hmm.tying": tie,
    "latticework.models.gmm_hmm.fmllr": adapt,
}
