"""Calling a kernel without Numba's look at its arguments.

To choose a signature, Numba types each array of each named tuple on every call. With a search's thirty
arrays, that takes twenty times as long as the call itself.
"""

from collections.abc import Callable
from typing import Any


def same_types(kernel: Any) -> Callable[..., Any]:
    """The kernel, with its later calls sent straight to the machine code of its first.

    Nothing checks those calls, so the caller must fix each array's dtype and rank, and keep it contiguous.
    """
    call: Callable[..., Any]

    def first_call(*arguments: Any) -> Any:
        nonlocal call
        result = kernel(*arguments)
        if len(signatures := getattr(kernel, "signatures", [])) == 1:  # none with the JIT off
            call = kernel.get_overload(signatures[0])
        return result

    call = first_call
    return lambda *arguments: call(*arguments)  # `call` changes
