"""Sixteen floats as one value in a kernel. LLVM splits them over whatever vector registers the machine has.

Numba vectorises simple loops by itself, but not a recursion that updates several arrays in place. Lanes take
`+ - * / < >`, with each other or with plain numbers, which are cast to the lanes' precision.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
# For annotations: Python never sees a value of this kind.
Lanes = Any


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), WIDTH))


def _shuffle(builder: Any, low: Any, high: Any, picks: Any) -> Any:
    return builder.shuffle_vector(low, high, ir.VectorType(cgutils.int32_t, WIDTH)(list(picks)))


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The values as vectors, with plain numbers repeated in every lane."""
    lanes = _lanes_among(kinds)
    empty = context.get_value_type(lanes)(ir.Undefined)

    def repeat(value: Any, kind: Any) -> Any:
        number = context.cast(builder, value, kind, lanes.dtype)
        return _shuffle(
            builder, builder.insert_element(empty, number, cgutils.int32_t(0)), empty, [0] * WIDTH
        )

    return [
        value if kind == lanes else repeat(value, kind) for kind, value in zip(kinds, values, strict=True)
    ]


def _lanes_among(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _LanesType)), None)


def _define(function: Any, instruction: Callable[..., Any], result: Any = None) -> None:
    @type_callable(function)
    def typing(context: Any) -> Any:
        return lambda a, b: _lanes_among((a, b)) and (result or _lanes_among((a, b)))

    @lower_builtin(function, _LanesType, _LanesType)
    @lower_builtin(function, _LanesType, types.Number)
    @lower_builtin(function, types.Number, _LanesType)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return instruction(builder, *_operands(context, builder, signature.args, args))


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), _LanesType(types.boolean))
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), _LanesType(types.boolean))


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes where `mask` holds, and `other` elsewhere. One of the two may be a number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_operands(context, builder, signature.args[1:], args[1:]))

    return _lanes_among((chosen, other))(mask, chosen, other), generate


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """A float in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _operands(context, builder, (number, signature.return_type), (args[0], None))[0]

    return _LanesType(number)(number), generate


@intrinsic
def shift_up(typing: Any, below: Any, lanes: Any) -> Any:
    """Each lane takes its lower neighbour's value; the first takes the last of `below`."""
    picks = range(WIDTH - 1, 2 * WIDTH - 1)
    return lanes(below, lanes), lambda _, builder, __, args: _shuffle(builder, args[0], args[1], picks)


@intrinsic
def shift_down(typing: Any, lanes: Any, above: Any) -> Any:
    """Each lane takes its upper neighbour's value; the last takes the first of `above`."""
    return lanes(lanes, above), lambda _, builder, __, args: _shuffle(
        builder, args[0], args[1], range(1, WIDTH + 1)
    )


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    indices = cgutils.unpack_tuple(builder, index) if kind.ndim > 1 else [index]
    array = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, array, indices)


def _index_type(array: Any) -> Any:
    return types.UniTuple(types.intp, array.ndim) if array.ndim > 1 else types.intp


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` and the values that follow it in memory."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = builder.bitcast(_address(context, builder, array, *args), vector.as_pointer())
        return builder.load(address, align=1)

    return _LanesType(array.dtype)(array, _index_type(array)), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write to `array[index]` and the places that follow it in memory."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *args[:2]), args[2].type.as_pointer())
        builder.store(args[2], address, align=1)
        return context.get_dummy_value()

    return types.void(array, _index_type(array), _LanesType(array.dtype)), generate


@intrinsic
def gather(typing: Any, row: Any, columns: Any, start: Any) -> Any:
    """`row[columns[start : start + WIDTH]]`, for contiguous `row` and `columns`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _address(context, builder, columns, args[1], args[2])
        lanes = context.get_value_type(signature.return_type)(ir.Undefined)
        for lane in map(cgutils.int32_t, range(WIDTH)):
            column = builder.load(builder.gep(first, [lane]))
            value = builder.load(_address(context, builder, row, args[0], column))
            lanes = builder.insert_element(lanes, value, lane)
        return lanes

    return _LanesType(row.dtype)(row, columns, types.intp), generate


def _bit_layout(lanes: _LanesType) -> tuple[Any, int, int]:
    """The vector type of a float's bits, the length of its fraction, and the bias of its exponent."""
    facts = np.finfo(lanes.dtype.name)
    return ir.VectorType(ir.IntType(facts.bits), WIDTH), facts.nmant, facts.maxexp - 1


@intrinsic
def power_of_two(typing: Any, power: Any) -> Any:
    """2 to the `power`, which is a whole number from -126 to 127."""
    bits, fraction, bias = _bit_layout(power)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # The sum holds the biased power in its lowest bits.
        biased = builder.fadd(args[0], args[0].type(float(2**fraction + bias)))
        return builder.bitcast(builder.shl(builder.bitcast(biased, bits), bits(fraction)), args[0].type)

    return power(power), generate


@intrinsic
def floor_log2(typing: Any, lanes: Any) -> Any:
    """The binary exponent of positive normal numbers."""
    bits, fraction, bias = _bit_layout(lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.lshr(builder.bitcast(args[0], bits), bits(fraction))
        return builder.sitofp(builder.sub(biased, bits(bias)), args[0].type)

    return lanes(lanes), generate


@intrinsic
def nearest(typing: Any, lanes: Any) -> Any:
    """The nearest whole numbers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = (
            ir.FunctionType(args[0].type, [args[0].type]),
            f"llvm.rint.v{WIDTH}f{lanes.dtype.bitwidth}",
        )
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return lanes(lanes), generate
