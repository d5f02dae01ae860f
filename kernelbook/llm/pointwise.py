"""The three small steps between the big kernels.

Each is compiled, because for one token NumPy spends longer on its calls than on the numbers.
`reading.py` has checked every shape that reaches them.
"""

from typing import Any

import numpy as np

from kernelbook.core.arrays import Floats
from kernelbook.jit import cpu, simd
from kernelbook.jit.compiler import kernel, reads, writes
from kernelbook.jit.exp import exp

LANES = cpu.float_lanes()


@kernel(reads(np.float32, 2), reads(np.float32, 1), np.float32, reassociate=True)
def rms_norm(x: Floats, gain: Floats, epsilon: Any) -> Floats:
    """Scale each row to a root mean square of 1, then each column by its gain."""
    out, width = np.empty(x.shape, np.float32), x.shape[1]
    for row in range(len(x)):
        squares = np.float32(0)
        for i in range(width):
            squares += x[row, i] * x[row, i]
        scale = np.float32(1 / np.sqrt(squares / width + epsilon))
        for i in range(width):
            out[row, i] = x[row, i] * scale * gain[i]
    return out


def split_heads(qkv: Floats, turns: Floats, *, rotated: int) -> Floats:
    """[tokens, heads × head_size] to [1, heads, tokens, head_size], turning the first `rotated`."""
    tokens, _, pairs = turns.shape
    out = np.empty((1, qkv.shape[1] // (2 * pairs), tokens, 2 * pairs), np.float32)
    _split_heads(qkv, turns, rotated, out)
    return out


@kernel(reads(np.float32, 2), reads(np.float32, 3), int, writes(np.float32, 4))
def _split_heads(qkv: Floats, turns: Floats, rotated: int, out: Floats) -> None:
    """Number i of a head is paired with number i of its second half."""
    tokens, _, pairs = turns.shape
    for token in range(tokens):
        for head in range(out.shape[1]):
            given, result = qkv[token, 2 * pairs * head :], out[0, head, token]
            for i in range(pairs):
                a, b = given[i], given[pairs + i]
                if head < rotated:
                    cosine, sine = turns[token, 0, i], turns[token, 1, i]
                    a, b = a * cosine - b * sine, a * sine + b * cosine
                result[i], result[pairs + i] = a, b


@kernel(reads(np.float32, 2))
def gated_silu(gate_up: Floats) -> Floats:
    """gate × sigmoid(gate) × up, where each row holds all of gate and then all of up."""
    width = gate_up.shape[1] // 2
    out = np.empty((len(gate_up), width), np.float32)
    for row in range(len(gate_up)):
        for i in range(0, width, LANES):
            gate = simd.load_first(gate_up, (row, i), LANES, width - i)
            up = simd.load_first(gate_up, (row, width + i), LANES, width - i)
            simd.store_first(out, (row, i), gate / (exp(gate * -1) + 1) * up, width - i)
    return out
