"""Beam search through Whisper's decoder, and the frames to which each token attends."""

from typing import NamedTuple

import numpy as np

from latticework.models.whisper.network import Listening, Network

_BEAM = 5  # as in Radford et al., section 4.5
_HOPELESS = 6.0  # nats behind the best text, finished or not
_REPEATS, _SHORTEST_LOOP = 4, 24  # a text ends where it has said the same this often, in this many tokens


class Draft(NamedTuple):
    """A text's log-probability, and for each of its tokens the log-probability and the attention [frames]."""

    score: float = 0.0
    tokens: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()
    attention: tuple[np.ndarray, ...] = ()


def best_draft(network: Network, listening: Listening, prompt: list[int]) -> Draft:
    """The text with the best mean log-probability."""
    end, banned = network.mark("endoftext"), network.config.get("suppress_tokens") or []
    visible = np.tri(len(prompt), dtype=bool)
    scores, attention = listening.read(prompt, visible, [len(prompt) - 1])
    live, visible, finished = [Draft()], visible[-1:], list[Draft]()
    for _ in range(network.config["max_target_positions"] - len(prompt) - 1):
        scores[:, banned] = -np.inf
        totals = (scores[:, : end + 1] + np.array([[each.score] for each in live], np.float32)).ravel()
        best = np.argpartition(totals, -_BEAM)[-_BEAM:]
        least = max([totals[best].max(), *(each.score for each in finished)]) - _HOPELESS
        longer, parents = [], []
        for choice in best[totals[best] > least].tolist():
            row, token = divmod(choice, end + 1)
            draft = live[row]._replace(score=float(totals[choice]))
            if token == end:
                finished.append(draft)
                continue
            if repeated := _repeated(draft.tokens):
                finished.append(Draft(draft.score, *(each[:-repeated] for each in draft[1:])))
                continue
            steps = (*draft.scores, float(scores[row, token])), (*draft.attention, attention[row])
            longer.append(Draft(draft.score, (*draft.tokens, token), *steps))
            parents.append(row)
        live = longer
        if not live:
            break
        kept = np.flatnonzero(visible[parents].any(axis=0))
        visible = np.hstack([visible[parents][:, kept], np.eye(len(live), dtype=bool)])
        scores, attention = listening.read(
            [each.tokens[-1] for each in live], visible, range(len(live)), kept
        )
    return max(finished + live, key=lambda each: each.score / (len(each.tokens) + 1))


def _repeated(tokens: tuple[int, ...]) -> int:
    """How many of the last tokens only repeat a loop, if they are in one."""
    for period in range(1, len(tokens) // _REPEATS + 1):
        length = max(period * _REPEATS, _SHORTEST_LOOP)
        if len(tokens) >= length and tokens[-length:-period] == tokens[period - length :]:
            return length - period
    return 0


def token_edges(attention: np.ndarray) -> np.ndarray:
    """[N + 1] frames that part N tokens, in order, so that each has the most of its attention [N, T].

    A token that has no sound of its own, as in a repetition, may get no frame.
    """
    sums, edges = np.pad(np.sqrt(attention).cumsum(axis=1), ((0, 0), (1, 0))), [attention.shape[1]]
    gains, best = [], np.zeros(sums.shape[1])
    for row in sums:
        gains.append(best - row)  # if this token begins at each frame
        best = row + np.maximum.accumulate(gains[-1])
    for gain in reversed(gains):
        edges.append(int(gain[: edges[-1] + 1].argmax()))
    return np.array(edges[::-1])
