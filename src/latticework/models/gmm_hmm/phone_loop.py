"""Recognising speech with no words: any phone may follow any other, in whichever context fits it best."""

from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import kernel
from latticework.models.gmm_hmm.model import HmmModel
from latticework.phones.phone_set import NOISE, STATES
from latticework.trellis.dense.viterbi import viterbi

_PHONE_COST = 10.0  # in log-likelihood


class PhonePath(NamedTuple):
    """For each frame, the family of its phone, whether the phone begins there, the pdf, and its score."""

    families: np.ndarray
    begins: np.ndarray
    pdfs: np.ndarray
    scores: np.ndarray


class PhoneLoop:
    """An HMM with the states of each family of phones. A state scores what the best of its pdfs does."""

    def __init__(self, model: HmmModel) -> None:
        phones, states = model.tree.owners().T
        self._states = (model.phones.family[phones] * STATES + states).astype(np.uint32)
        numbers = np.arange((model.phones.family.max() + 1) * STATES)
        is_first, is_last = numbers % STATES == 0, numbers % STATES == STATES - 1
        self._start = np.where(is_first & (numbers // STATES != NOISE), -_PHONE_COST, -np.inf)
        self._transitions = np.where(is_last[:, None], self._start, -np.inf)
        self._transitions[numbers, numbers] = self._transitions[~is_last, numbers[~is_first]] = 0

    def best_path(self, scores: np.ndarray) -> PhonePath:
        """For a GMM's log-likelihoods, float32 [T, C]."""
        best = np.full((len(scores), len(self._start)), -np.inf)
        pdfs = np.zeros(best.shape, np.int32)
        _best_pdfs(scores, self._states, best, pdfs)
        path, frames = viterbi(self._start, self._transitions, best).path, np.arange(len(scores))
        begins = (np.diff(path, prepend=-1) != 0) & (path % STATES == 0)
        return PhonePath(path // STATES, begins, pdfs[frames, path], best[frames, path].astype(np.float32))


@kernel(_nrt=False)
def _best_pdfs(scores: np.ndarray, states: np.ndarray, best: np.ndarray, pdfs: np.ndarray) -> None:
    for t in range(len(scores)):
        for pdf, state in enumerate(states):
            if scores[t, pdf] > best[t, state]:
                best[t, state], pdfs[t, state] = scores[t, pdf], pdf
