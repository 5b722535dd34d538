"""Sharing a kernel's tasks among threads: those of our pool, or those of an OpenMP library.

OpenMP's threads enter the compiled code directly, and never wait for the GIL. Either way the threads draw
tasks from one counter, so a thread that starts late just does fewer.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from latticework._runtime.threads import core_count, parallel_map

# Takes the threads that a job is worth. Returns the address of `GOMP_parallel` (0 for our pool) and a size.
ThreadingLayer = Callable[[int], tuple[int, int]]
# A team, as OpenMP calls the threads of one parallel region, is int64 [3] with these fields.
_NEXT_TASK, _OPENMP, _SIZE = range(3)


def from_pool(threads: int) -> tuple[int, int]:
    return 0, min(threads, core_count())


def launch(layer: ThreadingLayer, threads: int, kernel: Callable[..., None], arguments: tuple) -> None:
    """Call `kernel(*arguments, team)`, which hands its tasks to `for_each_task`."""
    team = np.zeros(3, np.int64)
    if threads > 1:
        team[_OPENMP], team[_SIZE] = openmp, size = layer(threads)
        if not openmp:
            parallel_map(lambda _: kernel(*arguments, team), range(size))
            return
    kernel(*arguments, team)


@intrinsic
def for_each_task(typing: Any, team: Any, tasks: Any, function: Any, arguments: Any) -> Any:
    """In a kernel: have the team call `function(task, *arguments)` once for each task below `tasks`."""
    call = typing.resolve_function_type(function, (types.int64, *arguments), {})
    shared = types.Tuple([team, types.int64, arguments])

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # What the members share: the values that they work on, and whether one of them has failed.
        values = context.make_tuple(builder, shared, [args[0], args[1], args[3]])
        data = cgutils.alloca_once_value(
            builder, cgutils.make_anonymous_struct(builder, [values, cgutils.false_bit])
        )
        member = _define_member(
            context, _define_task_loop(context, builder.module, shared, function, call), shared, data.type
        )
        fields = context.make_array(team)(context, builder, args[0]).data
        openmp, size = (builder.load(cgutils.gep(builder, fields, field)) for field in (_OPENMP, _SIZE))
        with builder.if_else(cgutils.is_null(builder, openmp)) as (alone, together):
            with alone:
                builder.call(member, [data])
            with together:
                kind = ir.FunctionType(
                    ir.VoidType(), [member.type, data.type, cgutils.int32_t, cgutils.int32_t]
                )
                size, flags = builder.trunc(size, cgutils.int32_t), cgutils.int32_t(0)
                builder.call(builder.inttoptr(openmp, kind.as_pointer()), [member, data, size, flags])
        with cgutils.if_unlikely(builder, builder.load(cgutils.gep(builder, data, 0, 1))):
            context.call_conv.return_user_exc(
                builder, MemoryError, ("a thread could not allocate its buffers",)
            )
        return context.get_dummy_value()

    return types.void(team, types.int64, function, arguments), generate


def _new_function(module: Any, kind: Any, name: str) -> tuple[Any, Any]:
    function = ir.Function(module, kind, module.get_unique_name(name))
    function.linkage = "internal"
    return function, ir.IRBuilder(function.append_basic_block())


def _define_task_loop(context: Any, module: Any, shared: Any, function: Any, call: Any) -> Any:
    """A function in Numba's convention, which returns a status, that does tasks until none is left."""
    loop, builder = _new_function(module, context.call_conv.get_function_type(types.none, [shared]), "tasks")
    (values,) = context.call_conv.decode_arguments(builder, [shared], loop)
    team, tasks, arguments = cgutils.unpack_tuple(builder, values)
    counter = cgutils.gep(builder, context.make_array(shared[0])(context, builder, team).data, _NEXT_TASK)
    again = builder.append_basic_block()
    builder.branch(again)
    builder.position_at_end(again)
    task = builder.atomic_rmw("add", counter, tasks.type(1), "monotonic")
    with builder.if_then(builder.icmp_signed(">=", task, tasks)):
        context.call_conv.return_native_none(builder)
    context.get_function(function, call)(builder, [task, *cgutils.unpack_tuple(builder, arguments)])
    builder.branch(again)
    return loop


def _define_member(context: Any, task_loop: Any, shared: Any, pointer: Any) -> Any:
    """The C function `void member(void *data)` that OpenMP calls on each thread."""
    member, builder = _new_function(task_loop.module, ir.FunctionType(ir.VoidType(), [pointer]), "member")
    values, failed = (cgutils.gep(builder, member.args[0], 0, field) for field in range(2))
    status, _ = context.call_conv.call_function(
        builder, task_loop, types.none, [shared], [builder.load(values)]
    )
    with cgutils.if_unlikely(builder, status.is_error):
        builder.store(cgutils.true_bit, failed)
    builder.ret_void()
    return member
