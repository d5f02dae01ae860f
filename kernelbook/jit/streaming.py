"""Stores that go around the cache. An ordinary store first reads the line that it overwrites."""

from typing import Any

from numba import types

from kernelbook.jit import cpu
from kernelbook.jit.simd.access import address
from kernelbook.jit.simd.vector import I32, operation

ALIGNMENT = 16


def can_stream() -> bool:
    return cpu.has("sse2")


def emit_store(builder: Any, vector: Any, pointer: Any, *, streaming: bool) -> None:
    target = builder.bitcast(pointer, vector.type.as_pointer())
    store = builder.store(vector, target, align=ALIGNMENT if streaming else 4)
    if streaming:
        store.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


@operation
def stream(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Like `simd.store`, at an address that is a multiple of ALIGNMENT."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = address(context, builder, signature, arguments)
        emit_store(builder, arguments[2], pointer, streaming=can_stream())

    return types.void(array, index, value), emit


@operation
def finish_streaming(typing: Any) -> Any:
    """Make this thread's streaming stores visible to the others."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), emit
