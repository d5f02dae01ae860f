"""The two matrix products for a wide strip, with one query row in each SIMD lane.

Both are then the same loop, which multiplies whole vectors by single numbers of K or V. Neither
K nor V has to be repacked, and nothing is ever summed across lanes.
"""

from typing import Any

import numpy as np

from kernelbook.attention.fast.products import Products, element
from kernelbook.core.arrays import Floats
from kernelbook.jit import cpu, simd
from kernelbook.jit.compiler import helper

# Six sums of this width fill three quarters of the registers, and leave room for their operands:
# 16 rows with AVX2 or NEON, 64 with AVX-512.
SUMS = 6
ROWS = cpu.float_lanes() * cpu.vector_registers() // 8


@helper
def six_sums(
    vectors: Floats, count: int, numbers: Floats, first: int, step: int, gap: int, last: int
) -> Any:
    """Sum n adds up `vectors[i] * numbers.flat[first + i * step + n * gap]` for i < count.

    Each vector loaded feeds six multiply-adds, so arithmetic and not loading sets the pace.
    Sums after the `last` that is wanted repeat it, which keeps their reads inside the array.
    """
    gap1, gap2, gap3 = min(1, last) * gap, min(2, last) * gap, min(3, last) * gap
    gap4, gap5 = min(4, last) * gap, min(5, last) * gap
    s0 = s1 = s2 = s3 = s4 = s5 = simd.zeros(np.float32, ROWS)
    for i in range(count):
        vector, at = simd.load(vectors, i * ROWS, ROWS), first + i * step
        s0 = simd.fma(vector, element(numbers, at), s0)
        s1 = simd.fma(vector, element(numbers, at + gap1), s1)
        s2 = simd.fma(vector, element(numbers, at + gap2), s2)
        s3 = simd.fma(vector, element(numbers, at + gap3), s3)
        s4 = simd.fma(vector, element(numbers, at + gap4), s4)
        s5 = simd.fma(vector, element(numbers, at + gap5), s5)
    return s0, s1, s2, s3, s4, s5


@helper
def query_slot(dim: int, row: int) -> int:
    return dim * ROWS + row


@helper
def score(keys: Floats, queries: Floats, scale: Any, scores: Floats) -> None:
    count, d = keys.shape
    for key in range(0, count, SUMS):
        sums = six_sums(queries, d, keys, key * d, np.int64(1), d, count - 1 - key)
        for n in range(SUMS):
            simd.store(scores, (key + n) * ROWS, sums[n] * scale)


@helper
def accumulate(values: Floats, weights: Floats, rescale: Any, outs: Floats) -> None:
    count, d = values.shape
    for dim in range(0, d, SUMS):
        sums = six_sums(weights, count, values, dim, d, np.int64(1), d - 1 - dim)
        for n in range(SUMS):
            at = (dim + n) * ROWS
            simd.store(outs, at, simd.fma(simd.load(outs, at, ROWS), rescale, sums[n]))


PRODUCTS = Products(ROWS, max(2, 64 // ROWS), 16 * SUMS, query_slot, score, accumulate)
