"""What every back end of the CTC loss is given, and the state that it leaves for the gradient.

It is given the options, and a batch's checked lengths and labels. The state is one flat array of the scores'
precision. In order: the loss of each item [B]; for logits, each frame's highest score and the log of its
total below that [B, T, 2]; and each item's occupancies [T, slots]. The slots are the V classes or, where that
is smaller, the positions of the target and then the blank. So with thousands of classes, the gradient is the
only dense array.
"""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from latticework._kernels.jit import inline
from latticework.errors import LatticeworkError
from latticework.trellis.targets import as_integers, check_blank, check_target

NONE, SUM, MEAN = range(3)
_REDUCTIONS = {"none": NONE, "sum": SUM, "mean": MEAN}
# The rows of `items`, int64 [3, B]: each item's frames, its labels, and where they start in the flat targets.
FRAMES, LABELS, START = range(3)
PEAK, LOG_TOTAL = range(2)


class Options(NamedTuple):
    blank: int
    reduction: int
    zero_infinity: bool
    from_logits: bool
    smoothing: float
    sparse: bool


@functools.lru_cache(typed=True)
def check_options(
    classes: int,
    blank: int,
    reduction: str,
    zero_infinity: bool,
    from_logits: bool,
    smoothing: float,
    sparse: bool,
) -> Options:
    if reduction not in _REDUCTIONS:
        raise LatticeworkError(f"the reduction is {reduction!r}, not 'none', 'mean' or 'sum'")
    if not 0 <= smoothing < 1:
        raise LatticeworkError(f"label_smoothing is {smoothing}, but must be at least 0 and below 1")
    blank, code = check_blank(blank, classes), _REDUCTIONS[reduction]
    return Options(blank, code, bool(zero_infinity), bool(from_logits), float(smoothing), bool(sparse))


def check_items(
    shape: tuple[int, ...], target_shape: tuple[int, ...], frames: list[int], labels: list[int]
) -> np.ndarray:
    """The table of `items`, for scores [T, B, V] and targets that are padded [B, S] or concatenated."""
    longest, count, _ = shape
    _check_lengths("input_lengths", frames, count, longest, "frames of the scores")
    if len(target_shape) == 1:
        _check_lengths("target_lengths", labels, count, target_shape[0], "labels of the targets")
        *starts, total = itertools.accumulate(labels, initial=0)
        if total != target_shape[0]:
            raise LatticeworkError(
                f"target_lengths sum to {total}, but the concatenated targets hold {target_shape[0]} labels"
            )
    elif len(target_shape) == 2 and target_shape[0] == count:
        _check_lengths("target_lengths", labels, count, target_shape[1], "columns of the targets")
        starts = [item * target_shape[1] for item in range(count)]
    else:
        raise LatticeworkError(
            f"the targets have shape {tuple(target_shape)}, not [{count}, labels] or one concatenated row; "
            "the scores are taken as [frames, batch, classes]"
        )
    return np.array((frames, labels, starts), np.int64)


def _check_lengths(name: str, lengths: list[int], count: int, limit: int, unit: str) -> None:
    if len(lengths) != count:
        raise LatticeworkError(
            f"{name} has {len(lengths)} entries for a batch of {count}; "
            "the scores are taken as [frames, batch, classes]"
        )
    for length in lengths:
        if not 0 <= length <= limit:
            raise LatticeworkError(
                f"{name} is {length} for item {lengths.index(length)}, outside 0 to the {limit} {unit}"
            )


def as_lengths(lengths: ArrayLike, name: str) -> list[int]:
    return as_integers(lengths, name).ravel().tolist()


def check_labels(labels: np.ndarray, items: np.ndarray, classes: int, blank: int) -> None:
    """Raise an error that names the first bad label in the flat `labels`. Padding may hold anything."""
    for item, (_, count, start) in enumerate(items.T.tolist()):
        check_target(labels[start : start + count], classes, blank, item)


@inline
def slots_are_classes(shape: tuple[int, ...], label_count: int) -> bool:
    """For scores of `shape` [T, B, V], and flat targets with `label_count` entries, padding included."""
    return shape[1] * shape[2] <= label_count + shape[1]


@inline
def occupancy_start(shape: tuple[int, ...], from_logits: bool) -> int:
    return shape[1] * (1 + 2 * shape[0] * int(from_logits))


def state_size(
    shape: tuple[int, ...],
    label_count: int,
    from_logits: bool,
    for_gradient: bool,
    smaller: Callable[[int, int], int] = min,
) -> int:
    """Without `for_gradient` the state ends before the occupancies. Symbolic sizes need their own `min`."""
    slots = smaller(shape[1] * shape[2], label_count + shape[1]) if for_gradient else 0
    return occupancy_start(shape, from_logits) + shape[0] * slots
