"""The CTC loss in Triton.

Nothing in the kernels can race. No launch reads memory that it writes, so none needs a barrier of ours. Each
address has one writer, except in integer atomics, whose result does not depend on their order. Offsets are
64-bit, since `item`, `frame` and `column` are. `scalar + 0 * vector` repeats a scalar in every lane.
"""
