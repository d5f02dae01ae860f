"""Letting one kernel call another by its address, as C does with a function pointer.

The caller is then compiled once, however many kernels it may be handed.
"""

from functools import cache
from typing import Any

from numba import types
from numba.core import cgutils

from kernelbook.jit.compiler import Kernel, cacheable
from kernelbook.jit.simd.vector import operation


@cache
def address_of(kernel: Kernel, signature: tuple[Any, ...]) -> int:
    """Where a kernel's code is. The kernel is kept alive, so that the address stays good."""
    if kernel.signature != signature:
        raise TypeError(f"The caller passes {signature}, but the kernel takes {kernel.signature}.")
    (compiled,) = kernel.compile().overloads.values()
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def caller(signature: tuple[Any, ...]) -> Any:
    """Make `call(address, arguments)` for kernels of this signature that return nothing."""

    @operation
    def call(typing: Any, address: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, own: Any, values: Any) -> None:
            given = zip(cgutils.unpack_tuple(builder, values[1]), arguments, signature, strict=True)
            passed = [context.cast(builder, value, kind, wanted) for value, kind, wanted in given]
            convention = context.call_conv
            pointer_type = convention.get_function_type(types.none, signature).as_pointer()
            function = builder.inttoptr(values[0], pointer_type)
            status, _ = convention.call_function(builder, function, types.none, signature, passed)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)

        return types.void(types.intp, arguments), emit

    return cacheable(call)
