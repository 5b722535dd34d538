"""Tiny calls that compile the kernels of training's later steps, with the types that real calls have."""

import numpy as np

from latticework._runtime.rehearsal import Rehearsals
from latticework.models.gmm_hmm.fmllr import MapStatistics
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.phones.phone_set import STATES, PhoneSet
from latticework.search.rehearsals import language_model
from latticework.train.gmm_hmm.mixtures import MOMENTS
from latticework.train.gmm_hmm.tying import grow_tree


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
