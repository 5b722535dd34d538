"""The context tree, which ties the states of phones in context to pdfs: the GMMs that they share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from latticework._kernels.jit import kernel
from latticework.errors import LatticeworkError
from latticework.phones.phone_set import STATES, PhoneSet

LEFT, CENTRE, RIGHT = PLACES = range(3)
PLACE, QUESTION, YES, NO = range(4)


class ContextTree(NamedTuple):
    """A decision tree for each state of each family of phones.

    A link is the number of a node or, if it is negative, `~pdf`. Links lead only to later nodes.
    Silence and noise ignore their context, and the ends of an utterance count as silence.

    Attributes:
        roots: int32 [P, states], a link for each state of each centre phone.
        nodes: int32 [N, 4], the `PLACE` asked about, the `QUESTION`, and the links `YES` and `NO`.
        questions: bool [Q, P], sets of phones.
    """

    roots: np.ndarray
    nodes: np.ndarray
    questions: np.ndarray

    @classmethod
    def monophone(cls, phones: PhoneSet) -> "ContextTree":
        """The tree that asks nothing."""
        pdfs = phones.family[:, None] * STATES + np.arange(STATES)
        return cls(~pdfs.astype(np.int32), np.empty((0, 4), np.int32), np.empty((0, len(phones)), bool))

    @property
    def num_pdfs(self) -> int:
        return int(~min(self.roots.min(), self.nodes[:, YES:].min(initial=0))) + 1

    @property
    def num_states(self) -> int:
        """Of each phone. The first so many pdfs are those of silence."""
        return self.roots.shape[1]

    def pdfs(self, left: ArrayLike, centre: ArrayLike, right: ArrayLike) -> np.ndarray:
        """int32 [..., states], the pdf of each state of these phones. The arguments broadcast."""
        contexts = np.stack(np.broadcast_arrays(left, centre, right), axis=-1).astype(np.int32)
        if contexts.size and not 0 <= contexts.min() <= contexts.max() < len(self.roots):
            raise LatticeworkError(f"phones are numbered from 0 to {len(self.roots) - 1}")
        return self.pdfs_of(contexts.reshape(-1, len(PLACES))).reshape(*contexts.shape[:-1], self.num_states)

    def pdfs_of(self, contexts: np.ndarray) -> np.ndarray:
        """`pdfs` with no checks, for the contiguous int32 contexts [U, 3] of a graph."""
        pdfs = np.empty((len(contexts), self.num_states), np.int32)
        _descend(*self, contexts, pdfs)
        return pdfs

    def owners(self) -> np.ndarray:
        """[C, 2], for each pdf a phone of the family that it belongs to, and the state."""
        of_link = np.zeros((len(self.nodes) + self.num_pdfs, 2), int)  # negative links count from the end
        of_link[self.roots] = np.moveaxis(np.indices(self.roots.shape), 0, -1)
        for node, links in enumerate(self.nodes[:, YES:]):
            of_link[links] = of_link[node]
        return of_link[~np.arange(self.num_pdfs)]

    def is_sound(self, num_phones: int, num_states: int = STATES) -> bool:
        """Whether every descent stays within the arrays and ends."""
        if [array.dtype for array in self] != [np.int32, np.int32, bool]:
            return False
        shapes = self.roots.shape, self.nodes.shape[1:], self.questions.shape[1:]
        if shapes != ((num_phones, num_states), (4,), (num_phones,)):
            return False
        asked, links = self.nodes[:, :YES], self.nodes[:, YES:]
        return bool(
            ((asked >= 0) & (asked < (len(PLACES), len(self.questions)))).all()
            and ((links < 0) | (links > np.arange(len(links))[:, None])).all()
            and max(self.roots.max(), links.max(initial=-1)) < len(self.nodes)
        )


@kernel
def _descend(
    roots: np.ndarray, nodes: np.ndarray, questions: np.ndarray, contexts: np.ndarray, pdfs: np.ndarray
) -> None:
    for i in range(len(contexts)):
        for state in range(roots.shape[1]):
            link = roots[contexts[i, CENTRE], state]
            while link >= 0:
                answer = questions[nodes[link, QUESTION], contexts[i, nodes[link, PLACE]]]
                link = nodes[link, YES if answer else NO]
            pdfs[i, state] = ~link
