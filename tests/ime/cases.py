"""Operands for the IME tests."""

import gguf
import numpy as np

from kernelbook.quant import QuantTensor, get_format
from tests.support import DATA, recording

RECORDINGS = sorted(path.name for path in (DATA / "ime").glob("*.npz"))


def recorded(name):
    case = recording("ime", name)
    return case, QuantTensor(case["b_blocks"], str(case["format"]))


def real_weights(name, n, k):
    """Blocks that ggml made from a real model, dealt into an [n, k] tensor."""
    fmt, case = get_format(name), recording("quants", f"{name}.npz")
    blocks = case["x_bytes"][case["x_kind"] == "real"].reshape(-1, fmt.block_bytes)
    picked = np.random.default_rng(n + k).integers(len(blocks), size=n * k // fmt.block_size)
    return QuantTensor(blocks[picked].reshape(n, k // fmt.block_size * fmt.block_bytes), name)


def gguf_values(w):
    return gguf.dequantize(w.data, gguf.GGMLQuantizationType[w.format.name])


def activations(m, k, seed=0):
    return np.random.default_rng(seed).standard_normal((m, k), np.float32)
