"""The work that each frame needs by itself: its softmax, and its row of the gradient."""

# Triton reads annotations as argument types, so the kernels have none but `constexpr`.
# mypy: disable-error-code="no-untyped-def"

import triton.language as tl

from latticework.nn.gpu.batch import INFINITY, NAN, kernel, occupancy_place, read_item


@kernel
def summarize_frames(
    scores,
    items,
    normalizers,  # [B, T, 2]
    cross_entropies,  # [B, T], against the uniform distribution; or None
    frames,
    classes,
    frame_stride,
    item_stride,
    class_stride,
    LOGITS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """One program for each frame. Those of the padding write nothing."""
    dtype: tl.constexpr = normalizers.dtype.element_ty
    index = tl.program_id(0).to(tl.int64)
    item, frame = index // frames, index % frames
    if frame >= tl.load(items + item):
        return
    row, lane = scores + frame * frame_stride + item * item_stride, tl.arange(0, BLOCK).to(tl.int64)
    peak, log_total = tl.zeros([], dtype), tl.zeros([], dtype)
    if LOGITS:
        peaks = tl.full([BLOCK], -INFINITY, dtype)
        for first in range(0, classes, BLOCK):
            column = first + lane
            peaks = tl.maximum(
                peaks, tl.load(row + column * class_stride, column < classes, -INFINITY).to(dtype)
            )
        peak = tl.max(peaks)
    totals, sums = tl.zeros([BLOCK], dtype), tl.zeros([BLOCK], dtype)
    for first in range(0, classes, BLOCK):
        column = first + lane
        values = tl.load(row + column * class_stride, column < classes, 0).to(dtype) - peak
        totals += tl.where(column < classes, tl.exp(values), 0)
        sums += tl.where(column < classes, values, 0)
    if LOGITS:
        log_total = tl.log(tl.sum(totals))
        tl.store(normalizers + 2 * index, peak)
        tl.store(normalizers + 2 * index + 1, log_total)
    if cross_entropies is not None:
        tl.store(cross_entropies + index, log_total - tl.sum(sums) / classes)


@kernel
def gradient(
    scores,
    items,
    slot_table,
    losses,
    normalizers,
    occupancies,
    weights,  # [B]: the gradient of each item's loss
    smoothing,  # [1], or None
    out,  # [T, B, V], with contiguous rows
    frames,
    count,
    classes,
    frame_stride,
    item_stride,
    class_stride,
    out_frame_stride,
    out_item_stride,
    LOGITS: tl.constexpr,
    UNIT: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """One program for each block of each frame."""
    dtype: tl.constexpr = losses.dtype.element_ty
    index = tl.program_id(0).to(tl.int64)
    item, frame = index // frames, index % frames
    column = tl.program_id(1).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    length, last, start = read_item(items, item, count)
    inside, loss = (column < classes) & (frame + 0 * column < length), tl.load(losses + item)

    offset, slots = occupancy_place(item, last, start, frames, classes, slot_table is None)
    slot = column
    if slot_table is not None:
        slot = tl.load(slot_table + item * classes + column, mask=inside, other=0)
    occupancy = tl.load(occupancies + offset + frame * slots + slot, mask=inside & (slot < slots), other=0)
    value = occupancy.to(dtype) * (-1 / UNIT)
    if smoothing is not None:
        value -= tl.load(smoothing) * (value + 1 / classes.to(dtype))
    if LOGITS:
        logits = tl.load(
            scores + frame * frame_stride + item * item_stride + column * class_stride, inside, 0
        )
        peak, log_total = tl.load(normalizers + 2 * index), tl.load(normalizers + 2 * index + 1)
        value += tl.exp(logits.to(dtype) - peak - log_total)
    value = tl.where(loss == loss, value * tl.load(weights + item), NAN)
    value = tl.where(tl.abs(loss) == INFINITY, 0, tl.where(inside, value, 0))
    place = out + frame * out_frame_stride + item * out_item_stride + column
    tl.store(place, value.to(out.dtype.element_ty), mask=column < classes)
