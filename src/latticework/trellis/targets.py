"""CTC targets: which label sequences are legal, and how many frames each needs."""

import numpy as np
from numpy.typing import ArrayLike

from latticework.errors import LatticeworkError


def check_blank(blank: int, classes: int) -> int:
    """The blank as a column from 0 to `classes` - 1. A negative one counts from the end."""
    if not isinstance(blank, (int, np.integer)) or not -classes <= blank < classes:
        raise LatticeworkError(f"the blank is {blank!r}, not an index into the {classes} classes")
    return int(blank) % classes


def as_integers(values: ArrayLike, what: str) -> np.ndarray:
    """`values` as a contiguous int64 array of at least one axis. Floats pass if they are whole numbers."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise LatticeworkError(f"{what} must form a rectangular array of integers") from error
    is_whole = array.dtype.kind == "f" and np.all(np.isfinite(array) & (array == np.round(array)))
    if array.dtype.kind not in "iu" and not is_whole:
        raise LatticeworkError(f"{what} must be integers, not {array.dtype}")
    return np.ascontiguousarray(array, np.int64)


def check_target(target: ArrayLike, classes: int, blank: int, item: int | None = None) -> np.ndarray:
    """One target as int64 [U], or an error that names its first bad label and, in a batch, the `item`."""
    name = "the target" if item is None else f"the target of item {item}"
    labels = as_integers(target, f"the labels of {name}")
    if labels.ndim != 1:
        raise LatticeworkError(f"{name} must be one sequence of labels, but has shape {labels.shape}")
    bad = np.flatnonzero((labels < 0) | (labels >= classes) | (labels == blank))
    if bad.size:
        position, label = bad[0], labels[bad[0]]
        fault = "the blank" if label == blank else f"not one of the classes 0 to {classes - 1}"
        raise LatticeworkError(f"{name} holds {label} at position {position}, which is {fault}")
    return labels


def frames_needed(target: ArrayLike) -> int:
    """The fewest frames that spell a target: one for each label, and a blank between equal neighbours."""
    labels = np.asarray(target)
    return len(labels) + int(np.count_nonzero(labels[1:] == labels[:-1]))
