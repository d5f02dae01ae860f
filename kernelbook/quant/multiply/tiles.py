"""Float activations times any weights: decode a small tile into the cache, and multiply by it."""

from typing import Any

import numpy as np
from numba import types

from kernelbook.core.arrays import Bytes, Floats
from kernelbook.jit import cpu, simd
from kernelbook.jit.compiler import helper, kernel, reads, writes
from kernelbook.jit.indirect import caller
from kernelbook.jit.memory import CACHE_LINE

LANES = cpu.float_lanes()
TILE_ROWS = 4
TILE_WIDTH = 1280  # 20 KB in all fit the first-level cache, and any block fits a row
BAND_VALUES = 1 << 16  # this much of x stays in the second level while all of w passes
TILE_LANES = TILE_ROWS * LANES
SECOND, THIRD, FOURTH = LANES, 2 * LANES, 3 * LANES

# Every format has a kernel `decode(blocks, out, start, stop)`.
DECODER = (reads(np.uint8, 2), writes(np.float32, 2), types.int64, types.int64)
decode_at = caller(DECODER)


@helper
def four_times(vector: Any) -> Any:
    twice = simd.join(vector, vector)
    return simd.join(twice, twice)


@helper
def tile_column(tile: Floats, k: int) -> Any:
    """A register from each row of the tile."""
    upper = simd.join(simd.load(tile, (0, k), LANES), simd.load(tile, (1, k), LANES))
    lower = simd.join(simd.load(tile, (2, k), LANES), simd.load(tile, (3, k), LANES))
    return simd.join(upper, lower)


@helper
def add_totals(sums: Any, out: Floats, row: int, column: int) -> None:
    totals = (
        simd.total(simd.part(sums, 0, LANES)),
        simd.total(simd.part(sums, SECOND, LANES)),
        simd.total(simd.part(sums, THIRD, LANES)),
        simd.total(simd.part(sums, FOURTH, LANES)),
    )
    for r in range(min(TILE_ROWS, out.shape[1] - column)):
        out[row, column + r] += totals[r]


@helper
def multiply_tile(x: Floats, k0: int, tile: Floats, width: int, out: Floats, column: int) -> None:
    """Add `x[:, k0 : k0 + width] @ tile.T` to four columns of out, two rows at a time."""
    whole = width - width % LANES
    for row in range(0, len(x), 2):
        other = min(row + 1, len(x) - 1)
        sums, other_sums = simd.zeros(np.float32, TILE_LANES), simd.zeros(np.float32, TILE_LANES)
        for k in range(0, whole, LANES):
            weights = tile_column(tile, k)
            sums = simd.fma(weights, four_times(simd.load(x, (row, k0 + k), LANES)), sums)
            other_sums = simd.fma(
                weights, four_times(simd.load(x, (other, k0 + k), LANES)), other_sums
            )
        add_totals(sums, out, row, column)
        if other > row:
            add_totals(other_sums, out, other, column)
    for k in range(whole, width):
        for row in range(len(x)):
            for r in range(min(TILE_ROWS, out.shape[1] - column)):
                out[row, column + r] += x[row, k0 + k] * tile[r, k]


@helper
def aligned_zeros(count: int) -> Floats:
    room = np.zeros(count + CACHE_LINE // 4, np.float32)
    skip = (CACHE_LINE - np.int64(room.ctypes.data) % CACHE_LINE) // 4
    return room[skip : skip + count]


@kernel(reads(np.float32, 2), reads(np.uint8, 3), int, writes(np.float32, 2), int, int)
def multiply_by_tiles(
    x: Floats, w: Bytes, decoder: int, out: Floats, start: int, stop: int
) -> None:
    """Add to out's columns 4 * start to 4 * stop. `w` is [N, blocks, bytes in a block]."""
    block_size = x.shape[1] // w.shape[1]
    tile_blocks = TILE_WIDTH // block_size
    room = aligned_zeros(TILE_ROWS * tile_blocks * block_size)
    tile, as_blocks = room.reshape(TILE_ROWS, -1), room.reshape(TILE_ROWS, -1, block_size)
    band = 2 * max(4, BAND_VALUES // (2 * x.shape[1]))
    for first in range(0, len(x), band):
        x_band, out_band = x[first : first + band], out[first : first + band]
        for column in range(start * TILE_ROWS, stop * TILE_ROWS, TILE_ROWS):
            for block in range(0, w.shape[1], tile_blocks):
                count = min(tile_blocks, w.shape[1] - block)
                for r in range(min(TILE_ROWS, len(w) - column)):
                    decode_at(decoder, (w[column + r][block:], as_blocks[r], 0, count))
                multiply_tile(
                    x_band, block * block_size, tile, count * block_size, out_band, column
                )
