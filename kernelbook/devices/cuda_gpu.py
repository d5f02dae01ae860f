"""Binding a kernel to numba-cuda, to compile it for a real GPU or to run it on one."""

import dis
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, reduce
from importlib.util import find_spec
from types import CellType, FunctionType, SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

from kernelbook.core.errors import BackendError
from kernelbook.devices import cuda_language
from kernelbook.devices.cuda_language import SCALAR_TYPES, WARP_SIZE, Symbol, outer_names
from kernelbook.devices.cuda_launch import Launch, contiguous, named_arguments

_BLOCK_REGISTERS = 65536
_THREAD_REGISTERS = 255


def compile_ptx(kernel: Any, *arguments: Any, capability: tuple[int, int] = (9, 0)) -> str:
    """The PTX assembly of `kernel` for arguments of these types. It needs no GPU or driver."""
    cuda = _numba_cuda()
    from numba.cuda.typing.typeof import typeof

    with contiguous(named_arguments(kernel, arguments)) as named:
        signature = tuple(typeof(value) for value in named.values())
    # numba-cuda asks the current GPU what to compile device functions for, whatever `cc` says.
    target = SimpleNamespace(compute_capability=capability)
    pretend = mock.patch("numba.cuda.dispatcher.get_current_device", return_value=target)
    with _compiling(kernel), pretend:
        return cuda.compile_ptx(bind(kernel), signature, cc=capability)[0]


def launch(kernel: Any, grid: Any, block: Any, *arguments: Any, shared_bytes: int = 0) -> None:
    """Run `kernel` on an NVIDIA GPU. Arrays go to the device, and the writable ones come back."""
    plan = Launch.of(kernel, grid, block, arguments, shared_bytes)
    cuda = _numba_cuda()
    if not cuda.is_available():
        raise BackendError("No NVIDIA GPU was found. `simulate` runs the same kernel without one.")
    with _compiling(kernel), contiguous(plan.arguments) as named:
        arrays = {id(value): value for value in named.values() if isinstance(value, np.ndarray)}
        # Arrays travel as plain bits, because Python's buffers cannot describe bfloat16.
        bits = {key: array.view(f"u{array.itemsize}") for key, array in arrays.items()}
        sent = {key: cuda.to_device(array) for key, array in bits.items()}
        on_device = {key: sent[key].view(array.dtype) for key, array in arrays.items()}
        start = _compiled(kernel, plan.block_warps)[plan.grid, plan.block, 0, plan.shared_bytes]
        start(*(on_device.get(id(value), value) for value in named.values()))
        cuda.synchronize()
        for key, array in bits.items():
            if array.flags.writeable:
                sent[key].copy_to_host(array)


def bind(function: FunctionType) -> FunctionType:
    """A copy of `function` whose `cuda`, casts and device functions are numba-cuda's."""
    code, outer = function.__code__, outer_names(function)
    loaded = {op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"}
    used = loaded & function.__globals__.keys()
    names = function.__globals__ | {name: _for_gpu(outer[name]) for name in used}
    cells = tuple(CellType(_for_gpu(outer[name])) for name in code.co_freevars)
    return FunctionType(code, names, function.__name__, function.__defaults__, cells)


def _for_gpu(value: Any) -> Any:
    cuda = _numba_cuda()
    if value is cuda_language.float16_from_bits:
        return _float16_from_bits()
    if isinstance(value, Symbol):
        return reduce(getattr, repr(value).split(".")[1:], cuda)
    if isinstance(value, type) and value in SCALAR_TYPES:
        return getattr(cuda.types, "boolean" if value is np.bool_ else value.__name__)
    if isinstance(value, FunctionType):
        return cuda.jit(bind(value), device=True)
    return value


def _float16_from_bits() -> Any:
    cuda = _numba_cuda()
    from numba.cuda.fp16 import __ushort_as_half as as_half

    return cuda.jit(lambda bits: np.float32(as_half(np.uint16(bits))), device=True)


@lru_cache(maxsize=256)
def _compiled(kernel: FunctionType, block_warps: int) -> Any:
    # A block that needs more registers than there are does not start. Warps get theirs in
    # fours, and a thread in eights.
    share = _BLOCK_REGISTERS // (math.ceil(block_warps / 4) * 4 * WARP_SIZE)
    return _numba_cuda().jit(bind(kernel), max_registers=min(share // 8 * 8, _THREAD_REGISTERS))


def _numba_cuda() -> Any:
    if find_spec("numba_cuda") is None:
        raise BackendError("This needs numba-cuda: pip install 'kernelbook[cuda]'.")
    from numba import cuda

    return cuda


@contextmanager
def _compiling(kernel: FunctionType) -> Iterator[None]:
    types = _numba_cuda().types
    try:
        _load_compiler()
        # numba-cuda leaves bfloat16 off its list of what shared and local arrays may hold.
        with mock.patch.object(types, "number_domain", types.number_domain | {types.bfloat16}):
            yield
    except Exception as error:  # the compiler, its libraries and the driver share no base class
        raise BackendError(f"numba-cuda failed on {kernel.__name__}: {error}") from error


@cache
def _load_compiler() -> None:
    """The first compilation imports modules that must see numba-cuda's own list of types."""
    _numba_cuda().compile_ptx(lambda: None, (), cc=(9, 0))
