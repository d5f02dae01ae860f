"""Building and launching kernels on devices and simulators. It knows no operation.

`find_devices` and `use_device` choose where a backend runs. `kernel_source` and `check_kernel`
read any device kernel, and run it or an edit of it beside the reference.

A CUDA kernel is a plain function that takes `cuda` and its casts from here. `simulate` runs it
with no GPU; `compile_ptx` and `launch` hand the same function to numba-cuda.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelbook.devices.checking import check_kernel, kernel_source
    from kernelbook.devices.compile_errors import CompileError
    from kernelbook.devices.cuda_gpu import compile_ptx, launch
    from kernelbook.devices.cuda_language import (
        bfloat16,
        cuda,
        float16,
        float16_from_bits,
        float32,
        float64,
        int8,
        int16,
        int32,
        int64,
        uint8,
        uint16,
        uint32,
        uint64,
    )
    from kernelbook.devices.finding import find_devices, use_device
    from kernelbook.devices.simulator.faults import KernelFault
    from kernelbook.devices.simulator.run import simulate

__all__ = [
    "CompileError",
    "KernelFault",
    "bfloat16",
    "check_kernel",
    "compile_ptx",
    "cuda",
    "find_devices",
    "float16",
    "float16_from_bits",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "kernel_source",
    "launch",
    "simulate",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "use_device",
]

# The rest are in cuda_language.
_HOMES = {
    "CompileError": "compile_errors",
    "KernelFault": "simulator.faults",
    "check_kernel": "checking",
    "compile_ptx": "cuda_gpu",
    "find_devices": "finding",
    "kernel_source": "checking",
    "launch": "cuda_gpu",
    "simulate": "simulator.run",
    "use_device": "finding",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a child process that tries a device starts quickly.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'cuda_language')}"), name)


def __dir__() -> list[str]:
    return __all__
