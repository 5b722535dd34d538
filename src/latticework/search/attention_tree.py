"""Many token sequences as one tree, so that a decoder network reads what they share only once.

Sequences share more than their beginnings. Once a sequence has agreed with an earlier one for a few tokens,
it goes on along that one's branch, and is predicted from that one's past. An n-best list is mostly
combinations of a few local choices, so the tree grows with the choices and not with the combinations.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

_AGREEMENT = 4  # tokens


class TokenTree(NamedTuple):
    """N nodes, of which the first are the prompt, and the distinct steps that the sequences take.

    Attributes:
        tokens: [N].
        visible: bool [N, N], whether the column is the row's node or one of its ancestors.
        nodes, targets: [S]; step i predicts the token `targets[i]` at `nodes[i]`. The nodes are in order.
        steps: for each sequence, the step of each of its tokens and of its end.
    """

    tokens: np.ndarray
    visible: np.ndarray
    nodes: np.ndarray
    targets: np.ndarray
    steps: list[np.ndarray]

    def totals(self, step_scores: np.ndarray) -> np.ndarray:
        """Sum scores [S] over each sequence."""
        return np.array([step_scores[steps].sum(dtype=np.float64) for steps in self.steps])


def token_tree(prompt: Sequence[int], sequences: Sequence[Sequence[int]], end: int) -> TokenTree:
    """Each sequence follows the prompt, which is not empty, and ends in `end`. The first is exact."""
    tokens, parents = list(prompt), list(range(-1, len(prompt) - 1))
    known: dict[tuple[int, ...], int] = {}
    pairs = []
    for sequence in sequences:
        node = len(prompt) - 1
        for token, key in zip(sequence, _keys(sequence, sequences[0]), strict=True):
            pairs.append((node, token))
            if key not in known:
                known[key] = len(tokens)
                tokens.append(token)
                parents.append(node)
            node = known[key]
        pairs.append((node, end))

    visible = np.eye(len(tokens), dtype=bool)
    for node in range(1, len(tokens)):
        visible[node] |= visible[parents[node]]
    distinct, steps = np.unique(pairs, axis=0, return_inverse=True)
    ends = np.cumsum([len(sequence) + 1 for sequence in sequences])
    return TokenTree(np.array(tokens), visible, distinct[:, 0], distinct[:, 1], np.split(steps, ends[:-1]))


def _keys(sequence: Sequence[int], first: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """What two nodes must share to be one: their place beside the first sequence, and their last tokens."""
    for run in Levenshtein.opcodes(first, sequence):
        for offset, index in enumerate(range(run.dest_start, run.dest_end)):
            place = (run.src_start + offset, -1) if run.tag == "equal" else (run.src_start, offset)
            yield (*place, *sequence[max(index + 1 - _AGREEMENT, 0) : index + 1])
