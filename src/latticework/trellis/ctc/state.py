"""What the loss leaves for the gradient, packed in one flat array of the scores' precision.

In order: the loss of each item [B]; for logits, each frame's highest score and the log of its total below
that [B, T, 2]; and each item's occupancies [T, slots]. The slots are the V classes or, where that is smaller,
the positions of the target and then the blank.
"""

from collections.abc import Callable

from latticework._kernels.jit import inline

PEAK, LOG_TOTAL = range(2)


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
