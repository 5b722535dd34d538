"""How the kernels read a batch's lengths and labels."""

# Triton reads annotations as argument types, so the kernels have none but `constexpr`.
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

NAN, INFINITY = tl.constexpr(float("nan")), tl.constexpr(float("inf"))

# Triton would compile a kernel again whenever one of these is 1, or a multiple of 16.
_SIZES = ["frames", "count", "classes", "blank", "tile", "frame_stride", "item_stride", "class_stride"]
_SIZES += ["out_frame_stride", "out_item_stride"]
kernel = triton.jit(do_not_specialize=_SIZES, do_not_specialize_on_alignment=["normalizers", "occupancies"])


@triton.jit
def read_item(items, item, count):
    """The item's frames, its labels, and where they start in the targets."""
    return tl.load(items + item), tl.load(items + count + item), tl.load(items + count + count + item)


@triton.jit
def read_labels(target, pair, last, classes, blank):
    """Each pair's column (the blank's for a bad label), whether it repeats, and whether it is bad."""
    label = tl.load(target + pair, mask=pair < last, other=-1)
    before = tl.load(target + pair - 1, mask=(pair > 0) & (pair < last), other=-2)
    good = (label >= 0) & (label < classes) & (label != blank)
    return tl.where(good, label, blank), label == before, (pair < last) & ~good


@triton.jit
def occupancy_place(item, last, start, frames, classes, BY_CLASS: tl.constexpr):
    """Where the item's occupancies start, and how many slots a frame has; see `trellis.ctc.batch`."""
    if BY_CLASS:
        before, slots = item * classes, classes.to(tl.int64)
    else:
        before, slots = start + item, last + 1
    return before * frames, slots


@kernel
def index_labels(targets, items, faults, slot_table, count, classes, blank, BLOCK: tl.constexpr):
    """Write NaN to `faults` [B] for an item with a bad label, else 0.

    In `slot_table` [B, V], which starts out high, give each class its first position in the target. The blank
    gets the position after the last, or that of a bad label.
    """
    item = tl.program_id(0).to(tl.int64)
    _, last, start = read_item(items, item, count)
    faulty = tl.zeros([BLOCK], tl.int32)
    for first in range(0 * last, last + 1, BLOCK):
        pair = first + tl.arange(0, BLOCK)
        column, _repeats, bad = read_labels(targets + start, pair, last, classes, blank)
        faulty |= bad.to(tl.int32)
        if slot_table is not None:
            tl.atomic_min(slot_table + item * classes + column, pair, mask=pair <= last, sem="relaxed")
    tl.store(faults + item, tl.where(tl.max(faulty) > 0, NAN, 0.0))
