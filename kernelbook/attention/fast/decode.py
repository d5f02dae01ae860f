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
def key_part(keys: Floats, key: int, dim: int) -> Any:
    """A few dimensions of one key, for every row. Past the last key it repeats that key."""
    count, d = keys.shape
    at = min(key, count - 1) * d + dim
    if dim + DEPTH <= d:
        return for_each_row(simd.load(keys, at, DEPTH))
    return for_each_row(simd.load_first(keys, at, DEPTH, d - dim))


@helper
def score(keys: Floats, queries: Floats, scale: Any, scores: Floats) -> None:
    count, d = keys.shape
    for key in range(0, count, 4):
        s0 = s1 = s2 = s3 = simd.zeros(np.float32, SQUARE)
        for dim in range(0, d, DEPTH):
            simd.prefetch(keys, (key + KEY_TILE) * d + 4 * dim)
            square = simd.load(queries, dim * ROWS, SQUARE)
            s0 = simd.fma(square, key_part(keys, key, dim), s0)
            s1 = simd.fma(square, key_part(keys, key + 1, dim), s1)
            s2 = simd.fma(square, key_part(keys, key + 2, dim), s2)
            s3 = simd.fma(square, key_part(keys, key + 3, dim), s3)
        sums = simd.join(simd.join(s0, s1), simd.join(s2, s3))
        pairs = evens(sums) + odds(sums)
        simd.store(scores, key * ROWS, (half_evens(pairs) + half_odds(pairs)) * scale)


@helper
def value_part(values: Floats, key: int, dim: int) -> Any:
    d = values.shape[1]
    if dim + WIDTH <= d:
        return simd.load(values, key * d + dim, WIDTH)
    return simd.load_first(values, key * d + dim, WIDTH, d - dim)


@helper
def accumulate(values: Floats, weights: Floats, rescale: Any, outs: Floats) -> None:
    count, d = values.shape
    for dim in range(0, d, WIDTH):
        s0 = s1 = s2 = s3 = simd.zeros(np.float32, WIDTH)
        for key in range(count):
            for line in range(0, WIDTH, 16):
                simd.prefetch(values, KEY_TILE * (d + dim) + key * WIDTH + line)
            part = value_part(values, key, dim)
            s0 = simd.fma(part, element(weights, key * ROWS), s0)
            s1 = simd.fma(part, element(weights, key * ROWS + 1), s1)
            s2 = simd.fma(part, element(weights, key * ROWS + 2), s2)
            s3 = simd.fma(part, element(weights, key * ROWS + 3), s3)
        sums = transposed(simd.join(simd.join(s0, s1), simd.join(s2, s3)))
        before = simd.load(outs, dim * ROWS, BLOCK)
        simd.store(outs, dim * ROWS, simd.fma(before, for_each_dim(rescale), sums))


PRODUCTS = Products(
    ROWS, max(1, prefill.ROWS // 2 // ROWS), KEY_TILE, query_slot, score, accumulate
)
