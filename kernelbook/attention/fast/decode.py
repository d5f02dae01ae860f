"""The two matrix products for a strip of four rows, too few to fill the lanes by themselves.

Head dimensions fill the rest. There is little arithmetic for each byte of K and V, so each loop
also asks for the next tile, a cache line at a time.
"""

from typing import Any

import numpy as np

from kernelbook.attention.fast import prefill
from kernelbook.attention.fast.products import Products, element
from kernelbook.core.arrays import Floats
from kernelbook.jit import cpu, simd
from kernelbook.jit.compiler import helper
from kernelbook.jit.memory import CACHE_LINE

ROWS = 4
KEY_TILE = 64
# Scores take four dimensions of each row at a time: lane 4 * row + dim.
DEPTH = 4
SQUARE = ROWS * DEPTH
# Outputs take this many dimensions of each row, so that eight or more sums are in flight.
WIDTH = max(prefill.ROWS if cpu.has("neon") else 0, 2 * cpu.float_lanes())
BLOCK = ROWS * WIDTH

for_each_row = simd.shuffler(np.tile(np.arange(DEPTH), ROWS))
for_each_dim = simd.shuffler(np.tile(np.arange(ROWS), WIDTH))
transposed = simd.shuffler(np.arange(BLOCK).reshape(ROWS, WIDTH).T.ravel())
evens, odds = (simd.shuffler(range(first, 4 * SQUARE, 2)) for first in (0, 1))
half_evens, half_odds = (simd.shuffler(range(first, 2 * SQUARE, 2)) for first in (0, 1))


@helper
def query_slot(dim: int, row: int) -> int:
    return dim // DEPTH * SQUARE + row * DEPTH + dim % DEPTH


@helper
def four_keys(keys: Floats, key: int, queries: Floats, first: int, stop: int, depth: int) -> Any:
    """[key, row, dim % 4]: products summed over dimensions `first` to `stop`, `depth` at a time.

    Past the last key it repeats that key, which keeps its reads inside the array.
    """
    count, d = keys.shape
    at0, at1 = key * d, min(key + 1, count - 1) * d
    at2, at3 = min(key + 2, count - 1) * d, min(key + 3, count - 1) * d
    s0 = s1 = s2 = s3 = simd.zeros(np.float32, SQUARE)
    for dim in range(first, stop, DEPTH):
        simd.prefetch(keys, at0 + KEY_TILE * d + 4 * dim)
        square = simd.load(queries, dim * ROWS, SQUARE)
        s0 = simd.fma(square, for_each_row(simd.load_first(keys, at0 + dim, DEPTH, depth)), s0)
        s1 = simd.fma(square, for_each_row(simd.load_first(keys, at1 + dim, DEPTH, depth)), s1)
        s2 = simd.fma(square, for_each_row(simd.load_first(keys, at2 + dim, DEPTH, depth)), s2)
        s3 = simd.fma(square, for_each_row(simd.load_first(keys, at3 + dim, DEPTH, depth)), s3)
    return simd.join(simd.join(s0, s1), simd.join(s2, s3))


@helper
def score(keys: Floats, queries: Floats, scale: Any, scores: Floats) -> None:
    count, d = keys.shape
    whole = d - d % DEPTH
    for key in range(0, count, 4):
        # Given a constant depth, the compiler turns the masked loads into plain ones.
        sums = four_keys(keys, key, queries, np.int64(0), whole, np.int64(DEPTH))
        if whole < d:
            sums += four_keys(keys, key, queries, whole, d, d - whole)
        pairs = evens(sums) + odds(sums)
        simd.store(scores, key * ROWS, (half_evens(pairs) + half_odds(pairs)) * scale)


@helper
def four_rows(values: Floats, weights: Floats, dim: int, width: int) -> Any:
    """[row, dim]: each row's weighted sum of `width` dimensions of the values."""
    count, d = values.shape
    s0 = s1 = s2 = s3 = simd.zeros(np.float32, WIDTH)
    for key in range(count):
        for line in range(0, WIDTH, CACHE_LINE // 4):
            simd.prefetch(values, KEY_TILE * (d + dim) + key * WIDTH + line)
        part = simd.load_first(values, key * d + dim, WIDTH, width)
        s0 = simd.fma(part, element(weights, key * ROWS), s0)
        s1 = simd.fma(part, element(weights, key * ROWS + 1), s1)
        s2 = simd.fma(part, element(weights, key * ROWS + 2), s2)
        s3 = simd.fma(part, element(weights, key * ROWS + 3), s3)
    return simd.join(simd.join(s0, s1), simd.join(s2, s3))


@helper
def accumulate(values: Floats, weights: Floats, rescale: Any, outs: Floats) -> None:
    d = values.shape[1]
    for dim in range(0, d, WIDTH):
        if dim + WIDTH <= d:
            sums = four_rows(values, weights, dim, np.int64(WIDTH))
        else:
            sums = four_rows(values, weights, dim, d - dim)
        before = simd.load(outs, dim * ROWS, BLOCK)
        simd.store(outs, dim * ROWS, simd.fma(before, for_each_dim(rescale), transposed(sums)))


PRODUCTS = Products(
    ROWS, max(1, prefill.ROWS // 2 // ROWS), KEY_TILE, query_slot, score, accumulate
)
