"""Arithmetic that LLVM can vectorise, for use inside kernels. It is plain IR, so it serves x86 and Arm alike.

A call to the C library's `exp` or `log` stops a loop from vectorising; these polynomials do not. Loop over
C-contiguous slices from index 0, or Numba's check for negative indices stops it too.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from latticework._kernels.jit import inline

# Numba would compute in float64 wherever a plain Python float took part.
_F32: Any = np.float32
_I32: Any = np.int32
_LOG2_E, _LN2 = _F32(np.log2(np.e)), _F32(np.log(2))
# ln 2 in two parts. The first is short, so that its products with exponents are exact.
_LN2_HIGH, _LN2_LOW = _F32(0.693359375), _F32(np.log(2) - 0.693359375)
# Adding this rounds to an integer, and leaves that integer plus the exponent bias in the lowest bits.
_ROUNDER = _F32(1.5 * 2**23 + 127)
_SQRT_HALF_BITS = _F32(np.sqrt(0.5)).view(_I32)
_SMALLEST_NORMAL = np.finfo(_F32).smallest_normal


@intrinsic
def float_bits(typing: Any, x: Any) -> Any:
    """The bits of a float32, as an int32."""
    return types.int32(types.float32), lambda _, builder, __, args: builder.bitcast(args[0], ir.IntType(32))


@intrinsic
def bits_float(typing: Any, bits: Any) -> Any:
    """The float32 with the lowest 32 bits of an integer."""
    return types.float32(types.int32), lambda _, builder, __, args: builder.bitcast(args[0], ir.FloatType())


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. The array is contiguous; any flat index is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep_near, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, read, keep_near, as_data])
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


@inline(fastmath={"contract"})
def exp(x: float) -> float:
    """eˣ in float32, to two units in the last place. 0 below -87, inf above 88; NaN stays NaN."""
    x = _F32(x)
    rounded = x * _LOG2_E + _ROUNDER
    power = rounded - _ROUNDER
    r = x - power * _LN2_HIGH - power * _LN2_LOW
    tail = _F32(0.16666521) + r * (_F32(0.04166839) + r * (_F32(0.00836871) + r * _F32(0.00138146)))
    value = (_F32(1) + r * (_F32(1) + r * (_F32(0.49999994) + r * tail))) * bits_float(
        float_bits(rounded) << 23
    )
    value = _F32(0) if x < _F32(-87) else value
    return _F32(np.inf) if x > _F32(88) else value


@inline(fastmath={"contract"})
def log(x: float) -> float:
    """ln x in float32, for x ≥ 0, to two units in the last place. Subnormal numbers count as 0."""
    x = _F32(x)
    power = _I32(float_bits(x) - _SQRT_HALF_BITS) >> 23
    mantissa = bits_float(float_bits(x) - (power << 23))
    # ln m = 2 artanh s, with |s| < 0.172.
    s = (mantissa - _F32(1)) / (mantissa + _F32(1))
    z = s * s
    value = _F32(_I32(power)) * _LN2 + s * (
        _F32(2) + z * (_F32(0.6666677) + z * (_F32(0.3997754) + z * _F32(0.2987169)))
    )
    value = _F32(-np.inf) if x < _SMALLEST_NORMAL else value
    return value if x < _F32(np.inf) else x


@inline
def _ordered(bits: int) -> int:
    """Make float32 bits sort as their numbers do. It is its own inverse."""
    return _I32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inline
def row_max(row: np.ndarray) -> float:
    """The largest of a contiguous float32 row; -inf if it is empty. A NaN is either returned or skipped."""
    # A maximum of floats vectorises only if NaN is ruled out; one of integers always does.
    best = _ordered(float_bits(-np.inf))
    for i in range(len(row)):
        best = max(best, _ordered(float_bits(row[i])))
    return bits_float(_ordered(best))


@inline(fastmath={"reassoc"})
def log_sum_exp(row: np.ndarray) -> float:
    """ln Σ eˣ over a contiguous float32 row; -inf if all are, and NaN if any is NaN or +inf."""
    top = row_max(row)
    shift = _F32(0) if top == -np.inf else top
    total = _F32(0)
    for i in range(len(row)):
        total += exp(row[i] - shift)
    return shift + log(total)
