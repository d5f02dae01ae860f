"""Building and launching kernels on devices and simulators. It knows no operation.

A CUDA kernel is a plain function that takes `cuda` and its casts from here. `simulate` runs it
with no GPU; `compile_ptx` and `launch` hand the same function to numba-cuda.
"""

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
from kernelbook.devices.simulator.faults import KernelFault
from kernelbook.devices.simulator.run import simulate

__all__ = [
    "KernelFault",
    "bfloat16",
    "compile_ptx",
    "cuda",
    "float16",
    "float16_from_bits",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "launch",
    "simulate",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
