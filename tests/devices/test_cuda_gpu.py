"""The functions that the simulator runs compile, unchanged, for a real GPU."""

import math
import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from kernelbook import KernelbookError
from kernelbook.attention import warp
from kernelbook.attention.problem import Problem
from kernelbook.devices import (
    bfloat16,
    compile_ptx,
    cuda,
    cuda_gpu,
    float16,
    float16_from_bits,
    float32,
    int8,
    launch,
    simulate,
    uint32,
)
from kernelbook.exercises import EXERCISES
from tests.support import assert_close, missing

TABLE = np.int8([-127, -104, -83, -65])


@pytest.fixture
def numba_cuda():
    if find_spec("numba_cuda") is None:
        missing("numba-cuda is not installed")
    from numba import cuda

    return cuda


def float64_instructions(ptx):
    return re.findall(r"^\s*([a-z][\w.]*\.f64\S*)", ptx, re.MULTILINE)


@pytest.mark.parametrize(
    ("dtype", "mask"), [(bfloat16, np.ones(70, bool)), (float16, None), (float32, np.zeros(70))]
)
def test_the_attention_kernel_compiles_with_no_float64(numba_cuda, dtype, mask):
    q = np.ones((1, 2, 70, 80), dtype)
    plan = warp.plan(Problem.of(q, q, q, mask=mask, causal=True), warp.WarpConfig())
    ptx = compile_ptx(plan.kernel, *plan.arguments.values())
    assert ".target sm_90" in ptx
    assert all(part in ptx for part in (".entry", "shfl.sync.bfly", "ld.shared", "ex2.approx"))
    assert len(re.findall(r"\bbar(?:rier)?\.sync", ptx)) >= 2
    if dtype is not bfloat16:  # numba-cuda passes each bfloat16 to its casts through memory
        assert "ld.local" not in ptx, "the query and accumulator must be in registers"
    assert float64_instructions(ptx) == []


def weight(block, i):
    scale = float16_from_bits(block[0] | block[1] << 8)
    power = uint32(block[2] << 23).view(float32)
    return scale * power * float32(cuda.const.array_like(TABLE)[block[3] >> 2 * i & 3] + int8(i))


def decode(blocks, out):
    row, i = cuda.blockIdx.x, cuda.threadIdx.x
    out[row, i] = bfloat16(math.fabs(weight(blocks[row], i)))


DECODE_INPUT = np.uint8([[0x00, 0x3C, 128, 0b11100100]])
DECODED = [[254, 206, 162, 124]]


def test_device_functions_tables_and_bit_casts_run_and_compile(numba_cuda):
    out = np.zeros((1, 4), np.float32)
    simulate(decode, 1, 4, DECODE_INPUT, out)
    assert_close(out, DECODED)
    ptx = compile_ptx(decode, DECODE_INPUT, out)
    assert all(part in ptx for part in (".const", "cvt.f32.f16", "bf16"))
    assert float64_instructions(ptx) == []


def test_the_whole_kernel_exercise_compiles_as_its_chapter_promises(numba_cuda):
    arrays = np.zeros((4, 1, 1, 32), np.float32)
    ptx = compile_ptx(EXERCISES["warp_attention"].solution, *arrays)
    assert "shfl.sync.bfly" in ptx
    assert float64_instructions(ptx) == []


def test_a_python_float_brings_float64_in(numba_cuda):
    def kernel(x):
        x[0] *= 0.1

    assert "mul.f64" in float64_instructions(compile_ptx(kernel, np.ones(1, np.float32)))


def test_a_compiler_error_names_the_kernel(numba_cuda):
    def broken(x):
        x[0.5] = 1

    with pytest.raises(KernelbookError, match="numba-cuda failed on broken"):
        compile_ptx(broken, np.ones(1))


def test_launch_runs_on_a_gpu_or_says_that_there_is_none(numba_cuda):
    out = np.zeros((1, 4), np.float32)
    if numba_cuda.is_available():
        launch(decode, 1, 4, DECODE_INPUT, out)
        assert_close(out, DECODED)
    else:
        with pytest.raises(KernelbookError, match="cuda backend is absent.*NVIDIA GPU"):
            launch(decode, 1, 4, DECODE_INPUT, out)


def test_without_numba_cuda_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(cuda_gpu, "find_spec", lambda name: None)
    with pytest.raises(KernelbookError, match=r"kernelbook\[cuda\]"):
        compile_ptx(decode, DECODE_INPUT, np.zeros((1, 4)))


def test_the_simulator_loads_no_compiler():
    code = "import sys, kernelbook.devices; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
