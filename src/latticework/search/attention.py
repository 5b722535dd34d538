"""Label-synchronous beam search on an attention decoder's scores and CTC prefix scores."""

from typing import Any, Protocol

import numpy as np

from latticework.errors import LatticeworkError
from latticework.search.options import checked_count, checked_option
from latticework.search.words import frame_words, hypothesis_of, require_vocabulary, spikes_of
from latticework.transcript import Hypothesis
from latticework.trellis.forced import forced_align
from latticework.trellis.frames import as_matrix, checked_frames
from latticework.trellis.prefix_scores import CTCPrefixScorer
from latticework.vocabulary import Vocabulary

CTC_WEIGHT = 0.5
_BEAM, _MAX_BEAM = 10, 1 << 14


class Predictor(Protocol):
    """An attention decoder that has heard one recording. It holds a beam, at first of the empty prefix."""

    def scores(self) -> np.ndarray:
        """Log-probabilities [N, V] of the token after each prefix. The blank's column stands for the end."""

    def extend(self, parents: np.ndarray, tokens: np.ndarray) -> None:
        """Replace the beam: its prefix i is now prefix `parents[i]` followed by `tokens[i]`."""


def joint_decode(
    log_probs: Any,
    vocabulary: Vocabulary,
    predictor: Predictor,
    n: int = 1,
    *,
    ctc_weight: float | None = None,
    beam: float | None = None,
) -> list[Hypothesis]:
    """Up to `n` distinct texts, best first, with frames and confidences from `log_probs` [T, V].

    A text scores `ctc_weight` times its CTC log-probability, and the rest of 1 times the predictor's. With a
    weight of 0, CTC only rules out texts that do not fit in the frames. `beam` is the most prefixes kept.
    """
    require_vocabulary(vocabulary)
    weight = checked_option("ctc_weight", ctc_weight, CTC_WEIGHT, 0, 1)
    size = int(min(max(checked_option("beam", beam, _BEAM, 1, np.inf), checked_count(n)), _MAX_BEAM))
    frames = checked_frames(log_probs, len(vocabulary), vocabulary.blank)
    ended = _search(CTCPrefixScorer(frames.scores, vocabulary.blank), predictor, vocabulary, weight, size, n)
    found = []
    for score, tokens in ended:
        path = forced_align(frames.scores, tokens, vocabulary.blank).path
        spikes = spikes_of(path, frames.scores[np.arange(len(path)), path] - frames.normalizers)
        found.append(hypothesis_of(frame_words(spikes, vocabulary), score))
    return found


def _search(
    ctc: CTCPrefixScorer, predictor: Predictor, vocabulary: Vocabulary, weight: float, size: int, n: int
) -> list[tuple[float, list[int]]]:
    """No token raises a score, so a prefix that is behind the n-th ended text can be dropped."""
    prefixes, predicted = np.empty((1, 0), np.int64), np.zeros(1)
    ended: dict[str, tuple[float, list[int]]] = {}
    while True:
        acoustic = ctc.scores()
        attention = predicted[:, None] + _checked_scores(predictor.scores(), acoustic.shape)
        totals = _mixed(acoustic, attention, weight)
        parents, tokens = np.unravel_index(_highest(totals.ravel(), size), totals.shape)
        scores, ends = totals[parents, tokens], tokens == vocabulary.blank

        for score, prefix in zip(scores[ends].tolist(), prefixes[parents[ends]].tolist(), strict=True):
            text = vocabulary.text(prefix)
            ended[text] = max(ended.get(text, (-np.inf, [])), (score, prefix))
        best = sorted(ended.values(), reverse=True)[:n]
        live = ~ends & (scores > (best[-1][0] if len(best) == n else -np.inf))
        if not live.any():
            return best

        parents, tokens = parents[live], tokens[live]
        prefixes, predicted = np.column_stack([prefixes[parents], tokens]), attention[parents, tokens]
        ctc.extend(parents, tokens)
        predictor.extend(parents, tokens)


def _mixed(acoustic: np.ndarray, attention: np.ndarray, weight: float) -> np.ndarray:
    """What either rules out stays so, even with a weight of 0."""
    with np.errstate(invalid="ignore"):
        totals = weight * acoustic + (1 - weight) * attention
    return np.where(np.isnan(totals), -np.inf, totals)


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of at most `count` finite scores."""
    places = scores.argpartition(-min(count, len(scores)))[-count:]
    return places[scores[places] > -np.inf]


def _checked_scores(scores: Any, shape: tuple[int, ...]) -> np.ndarray:
    scores = as_matrix(scores)
    if scores.shape != shape or not (scores <= 0).all():
        raise LatticeworkError(f"the attention decoder must give log-probabilities of shape {shape}")
    return scores
