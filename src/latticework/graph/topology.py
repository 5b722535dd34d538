"""What the input labels of a decoding graph mean, and how a path may stay in one place.

A column of the emissions is a CTC model's token or an HMM's pdf. CTC's blanks and repeats, and an HMM's
self-loops, are applied by the search and take no arcs. That is exact at any size of vocabulary, and one
kernel serves both kinds of model.
"""

from dataclasses import dataclass

import numpy as np

from latticework.vocabulary import Vocabulary

INSIDE_WORD, BEGINS_WORD, BETWEEN_WORDS = range(3)
"""The roles of a label. A word lasts from its `BEGINS_WORD` to the last frame that is not `BETWEEN_WORDS`."""

NO_COLUMN = -1


@dataclass(frozen=True, eq=False)
class Topology:
    """An arc reads one frame. The path may then stay for more frames of that column, with no arc for them.

    Attributes:
        model: the fingerprint of the acoustic model, which a graph records.
        columns: [labels], the column of the emissions that each input label reads. Entry 0 is epsilon's.
        roles: [labels], each label's place in a word.
        loops: [columns], the score of staying for one more frame.
        exits: [columns], the score of moving on.
        acoustic_scale: the default weight of the emissions.
        vocabulary: for CTC, its tokens. A path may then also stay in the blank, and must do so between two
            arcs that read the same token.
    """

    model: str
    columns: np.ndarray
    roles: np.ndarray
    loops: np.ndarray
    exits: np.ndarray
    acoustic_scale: float = 1.0
    vocabulary: Vocabulary | None = None

    @classmethod
    def ctc(cls, vocabulary: Vocabulary) -> "Topology":
        """The topology whose labels are those of `ctc_labels`."""
        size = len(vocabulary)
        columns = np.append(NO_COLUMN, np.tile(np.arange(size), 3))
        roles = np.append(INSIDE_WORD, np.arange(3).repeat(size))
        return cls(vocabulary.fingerprint, columns, roles, np.zeros(size), np.zeros(size), 1.0, vocabulary)


def ctc_labels(vocabulary: Vocabulary, tokens: np.ndarray, roles: np.ndarray | int) -> np.ndarray:
    """The input labels for tokens in these roles."""
    return 1 + tokens + len(vocabulary) * np.asarray(roles, np.int32)
