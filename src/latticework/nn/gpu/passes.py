"""The forward and backward passes that `trellis.ctc.passes` describes.

A program takes one tile of an item's pairs through all of its frames, in registers. Probability flows only
from lower pairs to higher, so tiles run one launch after another and meet in `edges`.
"""

# Triton reads annotations as argument types, so the kernels have none but `constexpr`.
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

from latticework.nn.gpu.batch import INFINITY, kernel, occupancy_place, read_item, read_labels
from latticework.trellis.ctc import wide

ZERO_EXPONENT, LN2 = tl.constexpr(wide.ZERO_EXPONENT), tl.constexpr(wide.LN2)
LN2_HIGH, LN2_LOW = tl.constexpr(wide.LN2_HIGH), tl.constexpr(wide.LN2_LOW)


@triton.jit
def _exp(x):
    """eˣ as a mantissa and an exponent; see `trellis.ctc.wide`."""
    x = tl.where(x < ZERO_EXPONENT, ZERO_EXPONENT, x)
    exponent = tl.floor(x * (1 / LN2) + 0.5)
    rest = x - exponent * LN2_HIGH - exponent * LN2_LOW
    return tl.exp(tl.where(rest > 0.4, 0.4, tl.where(rest < -0.4, -0.4, rest))), exponent


@triton.jit
def _add(a, a_exponent, b, b_exponent):
    """The sum's mantissa and exponent, and the share of it that is `a`."""
    exponent = tl.maximum(a_exponent, b_exponent)
    part = a * tl.exp2(a_exponent - exponent)
    total = part + b * tl.exp2(b_exponent - exponent)
    # A GPU's division is not exact, and a share just off 1 would send occupancy to impossible states.
    return total, exponent, tl.where(part < total, tl.minimum(part / total, 1.0), 1.0)


@triton.jit
def _multiply(a, a_exponent, b, b_exponent):
    """The product, with its mantissa from 1/2 to 2, given mantissas whose product is from 1/4 to 32."""
    product = a * b
    is_large, is_small = product > 2, product < 0.5
    scale = tl.where(is_large, tl.where(product > 8, 0.0625, 0.25), tl.where(is_small, 2.0, 1.0))
    places = tl.where(is_large, tl.where(product > 8, 4.0, 2.0), tl.where(is_small, -1.0, 0.0))
    return product * scale, a_exponent + b_exponent + places


@triton.jit
def _shift(values, lane, STEP: tl.constexpr, outside, TILE: tl.constexpr):
    """values[lane + STEP], and `outside` in the one lane that has no such neighbour."""
    source = lane + STEP
    inside = (source >= 0) & (source < TILE)
    return tl.where(inside, tl.gather(values, tl.where(inside, source, lane), 0), outside)


@triton.jit
def _read_frame(row, peaks, frame, length, columns, blank_column, frame_stride, dtype, LOGITS: tl.constexpr):
    """The scores of the labels and of the blank; 0 past the item's end."""
    inside = frame < length
    row += frame * frame_stride
    labels = tl.load(row + columns, mask=frame + 0 * columns < length, other=0).to(dtype)
    blank = tl.load(row + blank_column, mask=inside, other=0).to(dtype)
    if LOGITS:
        peak = tl.load(peaks + 2 * frame, mask=inside, other=0)
        labels, blank = labels - peak, blank - peak
    return labels, blank


@triton.jit
def _read_edge(edge, frame, length, tile):
    """α of the label below the tile, before the frame."""
    known = (tile > 0) & (frame <= length)
    mantissa = tl.load(edge + 2 * frame, mask=known, other=1)
    return mantissa, tl.where(known, tl.load(edge + 2 * frame + 1, mask=known, other=0), ZERO_EXPONENT)


@kernel
def forward(
    scores,  # [T, B, V], with the strides below
    targets,
    items,
    biases,  # [V], or None
    normalizers,  # [B, T, 2]; read for logits alone
    edges,  # [tiles + 1, B, T + 1, 2]; reads its own tile's, and writes the next one's
    shares,  # [B, T + 1, 2, TILE], or None
    log_likelihoods,  # float64 [B]; written by the tile that holds the last pair
    tile,
    frames,
    count,
    classes,
    blank,
    frame_stride,
    item_stride,
    class_stride,
    LOGITS: tl.constexpr,
    TILE: tl.constexpr,
):
    """One step past the end, with probabilities of 1, gathers both final states in the last blank."""
    dtype: tl.constexpr = edges.dtype.element_ty
    item, lane = tl.program_id(0).to(tl.int64), tl.arange(0, TILE)
    length, last, start = read_item(items, item, count)
    first = tile.to(tl.int64) * TILE
    if first > last:
        return
    pair = first + lane
    column, repeats, _ = read_labels(targets + start, pair, last, classes, blank)
    columns, blank_column = column * class_stride, blank.to(tl.int64) * class_stride
    row, peaks = scores + item * item_stride, normalizers + item * frames * 2
    edge = edges + (tile.to(tl.int64) * count + item) * (frames + 1) * 2
    next_edge = edge + count.to(tl.int64) * (frames + 1) * 2 + 0 * lane
    if biases is not None:
        label_biases, blank_bias = tl.load(biases + column), tl.load(biases + blank)

    in_blank, in_label = tl.full([TILE], 1, dtype), tl.full([TILE], 1, dtype)
    label_exponent = tl.full([TILE], ZERO_EXPONENT, dtype)
    blank_exponent = tl.where(pair == 0, 0, label_exponent)
    # Each step loads what the next one needs, so that the loads overlap the arithmetic.
    zero = 0 * length
    next_labels, next_blank = _read_frame(
        row, peaks, zero, length, columns, blank_column, frame_stride, dtype, LOGITS
    )
    next_below, next_below_exponent = _read_edge(edge, zero, length, tile)
    for frame in range(zero, length + 1):
        label_scores, blank_score = next_labels, next_blank
        below, below_exponent = next_below, next_below_exponent
        next_labels, next_blank = _read_frame(
            row, peaks, frame + 1, length, columns, blank_column, frame_stride, dtype, LOGITS
        )
        next_below, next_below_exponent = _read_edge(edge, frame + 1, length, tile)
        if biases is not None:
            label_scores += label_biases
            blank_score += tl.where(frame < length, blank_bias, 0)
        tl.store(next_edge + 2 * frame, in_label, mask=lane == TILE - 1)
        tl.store(next_edge + 2 * frame + 1, label_exponent, mask=lane == TILE - 1)

        previous = _shift(in_label, lane, -1, below, TILE)
        previous_exponent = _shift(label_exponent, lane, -1, below_exponent, TILE)
        arriving, arriving_exponent, moved = _add(previous, previous_exponent, in_blank, blank_exponent)
        entering = tl.where(repeats, in_blank, arriving)
        entering_exponent = tl.where(repeats, blank_exponent, arriving_exponent)
        total, total_exponent, stayed = _add(in_label, label_exponent, entering, entering_exponent)
        probability, exponent = _exp(blank_score)
        in_blank, blank_exponent = _multiply(arriving, arriving_exponent, probability, exponent)
        probabilities, exponents = _exp(label_scores)
        in_label, label_exponent = _multiply(total, total_exponent, probabilities, exponents)
        if shares is not None:
            place = shares + (item * (frames + 1) + frame) * 2 * TILE + lane
            tl.store(place, moved)
            tl.store(place + TILE, stayed)

    size = tl.where(blank_exponent > ZERO_EXPONENT / 10, blank_exponent.to(tl.float64) * LN2, -INFINITY)
    tl.store(log_likelihoods + item + 0 * lane, size + tl.log(in_blank.to(tl.float64)), mask=pair == last)


@triton.jit
def _accumulate(places, occupancy, inside, UNIT: tl.constexpr):
    amount = (occupancy * UNIT + 0.5).to(places.dtype.element_ty)
    tl.atomic_add(places, amount, mask=inside & (amount > 0), sem="relaxed")


@kernel
def backward(
    targets,
    items,
    slot_table,  # [B, V], or None where the slots are the classes
    shares,
    edges,  # [tiles + 1, B, T + 1]: the occupancy that leaves a tile downwards; reads the next one's
    occupancies,  # integers, in units of 1 / UNIT
    tile,
    frames,
    count,
    classes,
    blank,
    UNIT: tl.constexpr,
    TILE: tl.constexpr,
):
    """From the step past the end, where the last blank has all of the occupancy, back to the first."""
    dtype: tl.constexpr = shares.dtype.element_ty
    item, lane = tl.program_id(0).to(tl.int64), tl.arange(0, TILE)
    length, last, start = read_item(items, item, count)
    first = tile.to(tl.int64) * TILE
    if first > last:
        return
    pair = first + lane
    slot, repeats, _ = read_labels(targets + start, pair, last, classes, blank)
    blank_slot = blank.to(tl.int64) + 0 * pair
    if slot_table is not None:
        slot, blank_slot = tl.load(slot_table + item * classes + slot), last + 0 * pair
    offset, slots = occupancy_place(item, last, start, frames, classes, slot_table is None)
    edge = edges + (tile.to(tl.int64) * count + item) * (frames + 1)
    edge_above, has_above = edge + count.to(tl.int64) * (frames + 1), first + TILE <= last
    table = shares + item * (frames + 1) * 2 * TILE + lane

    in_blank, in_label = (pair == last).to(dtype), tl.zeros([TILE], dtype)
    next_moved, next_stayed = tl.load(table + length * 2 * TILE), tl.load(table + length * 2 * TILE + TILE)
    next_above = tl.load(edge_above + length, mask=has_above, other=0)
    for step in range(0 * length, length + 1):
        frame = length - step
        moved_share, stayed_share, above = next_moved, next_stayed, next_above
        earlier = tl.maximum(frame - 1, 0)
        place = table + earlier * 2 * TILE
        next_moved, next_stayed = tl.load(place), tl.load(place + TILE)
        next_above = tl.load(edge_above + earlier, mask=has_above, other=0)
        sums = occupancies + offset + frame * slots
        inside = frame + 0 * pair < length
        _accumulate(sums + blank_slot, in_blank, inside, UNIT)
        _accumulate(sums + slot, in_label, inside & (pair < last), UNIT)

        stayed = in_label * stayed_share
        entered = in_label - stayed
        arrived = in_blank + tl.where(repeats, 0, entered)
        moved = arrived * moved_share
        in_blank = arrived - moved + tl.where(repeats, entered, 0)
        in_label = stayed + _shift(moved, lane, 1, above, TILE)
        tl.store(edge + frame + 0 * lane, moved, mask=lane == 0)
