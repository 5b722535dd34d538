"""Growing the context tree. A set of frames is judged by the likelihood of one Gaussian fitted to it.

See Young, Odell and Woodland, "Tree-based state tying for high accuracy acoustic modelling" (1994). Here the
questions come from clustering the phones, so no phonetician is needed.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from latticework._kernels.jit import SAFE_FASTMATH, inline, kernel
from latticework.models.gmm_hmm.projection import DIMS
from latticework.phones.phone_set import ALONE, BEGIN, END, NOISE, PhoneSet
from latticework.phones.tree import CENTRE, ContextTree
from latticework.train.gmm_hmm.mixtures import COUNT, MOMENTS, variance_floor

_LEAST_LEAF_FRAMES = 50
_LEAST_GAIN = 100.0  # in log-likelihood; a split at random gains about this much, since frames come in runs


@dataclass
class _Node:
    """The contexts `rows` in one state, with their best split. It is a leaf until it has children."""

    state: int
    rows: np.ndarray
    gain: float
    place: int
    question: int
    children: list["_Node"] = field(default_factory=list)
    pdf: int = -1

    def walk(self) -> Iterator["_Node"]:
        """Parents before their children."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.children


def grow_tree(phones: PhoneSet, contexts: np.ndarray, moments: np.ndarray, leaves: int) -> ContextTree:
    """Tie the states of contexts, int32 [N, 3], with moments [N, states, MOMENTS], into at most `leaves`."""
    floor, states = variance_floor(moments.reshape(-1, MOMENTS)), moments.shape[1]
    families = phones.family[contexts[:, CENTRE]]
    members = [np.flatnonzero(families == family) for family in range(phones.family.max() + 1)]
    questions = _questions(phones, np.array([moments[rows].sum(axis=0) for rows in members]), floor)

    def new_node(state: int, rows: np.ndarray) -> _Node:
        return _Node(state, rows, *_best_split(contexts, moments, rows, state, questions, floor))

    roots = [new_node(state, rows) for rows in members for state in range(states)]
    ages = itertools.count()
    candidates = sorted((-root.gain, next(ages), root) for root in roots[(NOISE + 1) * states :])
    least_gain = math.inf
    for _ in range(leaves - len(roots)):
        node = heapq.heappop(candidates)[-1]
        if node.gain < _LEAST_GAIN:
            break
        answers = questions[node.question, contexts[node.rows, node.place]]
        node.children = [new_node(node.state, node.rows[side]) for side in (answers, ~answers)]
        least_gain = min(least_gain, node.gain)
        for child in node.children:
            heapq.heappush(candidates, (-child.gain, next(ages), child))
    _number_leaves(roots, moments, floor, least_gain)
    return _flatten(roots, phones, questions)


def _questions(phones: PhoneSet, family_moments: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """bool [Q, P]: each phone, family, tone and position, and the families that sound alike in some state."""
    sets = [
        classes == each
        for classes in (phones.base, phones.family, phones.tone, phones.position)
        for each in np.unique(classes)
    ]
    sets += [np.isin(phones.position, (edge, ALONE)) for edge in (BEGIN, END)]
    for state in range(family_moments.shape[1]):
        groups = phones.family.copy()
        for kept, merged in _merges(family_moments[:, state], floor, math.inf):
            groups[groups == merged] = kept
            sets.append(groups == kept)
    # Broad sets first: of two questions that part the known contexts alike, the first is taken.
    distinct = np.unique(sets, axis=0)
    return distinct[np.argsort(-distinct.sum(axis=1), kind="stable")]


def _merges(moments: np.ndarray, floor: np.ndarray, most_loss: float) -> Iterator[tuple[int, int]]:
    """Join the two sets that lose least, while they lose less than `most_loss`. Yields (kept, merged)."""
    moments, alive = moments.copy(), np.ones(len(moments), bool)
    losses = np.array([_merge_losses(moments, row, floor) for row in range(len(moments))])
    while losses.min() < most_loss:
        kept, merged = divmod(int(losses.argmin()), len(moments))
        yield kept, merged
        moments[kept] += moments[merged]
        alive[merged] = False
        losses[merged] = losses[:, merged] = np.inf
        losses[kept] = losses[:, kept] = np.where(alive, _merge_losses(moments, kept, floor), np.inf)


def _number_leaves(roots: list[_Node], moments: np.ndarray, floor: np.ndarray, least_gain: float) -> None:
    """Leaves of one root share a pdf if keeping them apart gains less than the weakest split did."""
    used = 0
    for root in roots:
        leaves = [node for node in root.walk() if not node.children]
        groups = np.arange(len(leaves))
        sums = np.array([moments[leaf.rows, leaf.state].sum(axis=0) for leaf in leaves])
        for kept, merged in _merges(sums, floor, 0.999 * least_gain):
            groups[groups == merged] = kept
        for leaf, group in zip(leaves, np.unique(groups, return_inverse=True)[1], strict=True):
            leaf.pdf = used + int(group)
        used += len(set(groups))


def _flatten(roots: list[_Node], phones: PhoneSet, questions: np.ndarray) -> ContextTree:
    inner = [node for root in roots for node in root.walk() if node.children]
    numbers = {id(node): number for number, node in enumerate(inner)}

    def link(node: _Node) -> int:
        return numbers[id(node)] if node.children else ~node.pdf

    nodes = np.array([(node.place, node.question, *map(link, node.children)) for node in inner], np.int32)
    links = np.array([*map(link, roots)], np.int32).reshape(phones.family.max() + 1, -1)
    return ContextTree(links[phones.family], nodes.reshape(-1, 4), questions)


@inline(fastmath=SAFE_FASTMATH, _nrt=False)
def _likelihood(moments: np.ndarray, floor: np.ndarray) -> float:
    """Without the terms that are the same however the frames are grouped."""
    if moments[COUNT] <= 0:
        return 0.0
    determinant, scale = 1.0, 1 / moments[COUNT]
    for i in range(DIMS):
        determinant *= max(moments[DIMS + i] * scale - (moments[i] * scale) ** 2, floor[i])
    return -0.5 * moments[COUNT] * math.log(determinant)


@inline(_nrt=False)
def _add(total: np.ndarray, a: np.ndarray, b: np.ndarray, sign: float) -> None:
    for i in range(MOMENTS):
        total[i] = a[i] + sign * b[i]


@kernel
def _merge_losses(moments: np.ndarray, row: int, floor: np.ndarray) -> np.ndarray:
    losses, joint = np.empty(len(moments)), np.empty(MOMENTS)
    for other in range(len(moments)):
        _add(joint, moments[row], moments[other], 1.0)
        apart = _likelihood(moments[row], floor) + _likelihood(moments[other], floor)
        losses[other] = np.inf if other == row else apart - _likelihood(joint, floor)
    return losses


@kernel
def _best_split(
    contexts: np.ndarray,
    moments: np.ndarray,
    rows: np.ndarray,
    state: int,
    questions: np.ndarray,
    floor: np.ndarray,
) -> tuple[float, int, int]:
    """The gain, the place and the question."""
    best, whole, no = (0.0, 0, 0), np.zeros(MOMENTS), np.empty(MOMENTS)
    for row in rows:
        _add(whole, whole, moments[row, state], 1.0)
    together = _likelihood(whole, floor)
    for place in range(contexts.shape[1]):
        yes = _sum_by_question(contexts[:, place], moments, rows, state, questions)
        for question in range(len(questions)):
            _add(no, whole, yes[question], -1.0)
            if min(yes[question, COUNT], no[COUNT]) >= _LEAST_LEAF_FRAMES:
                gain = _likelihood(yes[question], floor) + _likelihood(no, floor) - together
                best = (gain, place, question) if gain > best[0] else best
    return best


@inline
def _sum_by_question(
    phones: np.ndarray, moments: np.ndarray, rows: np.ndarray, state: int, questions: np.ndarray
) -> np.ndarray:
    """[Q, MOMENTS], for the rows whose phone is in each set."""
    by_phone, yes = np.zeros((questions.shape[1], MOMENTS)), np.zeros((len(questions), MOMENTS))
    for row in rows:
        for i in range(MOMENTS):
            by_phone[phones[row], i] += moments[row, state, i]
    for phone in range(len(by_phone)):
        if by_phone[phone, COUNT] > 0:
            for question in range(len(questions)):
                if questions[question, phone]:
                    for i in range(MOMENTS):
                        yes[question, i] += by_phone[phone, i]
    return yes
