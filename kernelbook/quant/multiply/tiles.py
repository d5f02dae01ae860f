"""Float activations times any weights: decode a small tile into the cache, and multiply by it."""

from functools import cache
from typing import Any

import numpy as np

from kernelbook.core.arrays import Bytes, Floats
from kernelbook.jit import cpu, simd
from kernelbook.jit.compiler import Kernel, helper, kernel, reads, writes
from kernelbook.jit.memory import CACHE_LINE
from kernelbook.quant.describe import Format
from kernelbook.quant.vectorise import block_decoder

LANES = cpu.float_lanes()
TILE_ROWS = 4
TILE_WIDTH = 1024  # 16 KB of float32 in all: half of a first-level cache
BAND_VALUES = 1 << 16  # this much of x stays in the second level while all of w passes
TILE_LANES = TILE_ROWS * LANES
SECOND, THIRD, FOURTH = LANES, 2 * LANES, 3 * LANES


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


def _block_reader(fmt: Format) -> Any:
    decode_block, size, size_bytes = block_decoder(fmt), fmt.block_size, fmt.block_bytes

    @helper
    def read(w: Bytes, row: int, k0: int, width: int, tile: Floats, r: int) -> None:
        for block in range(width // size):
            decode_block(w, (row, (k0 // size + block) * size_bytes), tile, (r, block * size))

    return read


def _float_reader(dtype: np.dtype) -> Any:
    item_bytes, is_half = dtype.itemsize, bool(dtype == np.float16)
    vector_bytes = LANES * item_bytes

    @helper
    def widen_16(stored: Any) -> Any:
        bits = simd.bitcast(stored, np.uint16)
        if is_half:
            return simd.half_to_float(bits)
        return simd.bitcast(simd.convert(bits, np.uint32) << 16, np.float32)

    @helper
    def keep_32(stored: Any) -> Any:
        return simd.bitcast(stored, np.float32)

    widen = keep_32 if item_bytes == 4 else widen_16

    @helper
    def read(w: Bytes, row: int, k0: int, width: int, tile: Floats, r: int) -> None:
        whole = width - width % LANES
        for k in range(0, whole, LANES):
            stored = simd.load(w, (row, (k0 + k) * item_bytes), vector_bytes)
            simd.store(tile, (r, k), widen(stored))
        if whole < width:
            at, left = (k0 + whole) * item_bytes, (width - whole) * item_bytes
            simd.store(tile, (r, whole), widen(simd.load_first(w, (row, at), vector_bytes, left)))

    return read


@helper
def new_tile() -> Floats:
    """Zeros that start on a cache line."""
    room = np.zeros(TILE_ROWS * TILE_WIDTH + CACHE_LINE // 4, np.float32)
    skip = (CACHE_LINE - np.int64(room.ctypes.data) % CACHE_LINE) // 4
    return room[skip : skip + TILE_ROWS * TILE_WIDTH].reshape(TILE_ROWS, TILE_WIDTH)


@cache
def tile_kernel(kind: Format | np.dtype) -> Kernel:
    """Compile the product for a block format, or for one kind of float."""
    if isinstance(kind, Format):
        read, stride = _block_reader(kind), TILE_WIDTH - TILE_WIDTH % kind.block_size
    else:
        read, stride = _float_reader(kind), TILE_WIDTH

    @kernel(reads(np.float32, 2), reads(np.uint8, 2), writes(np.float32, 2), int, int)
    def multiply(x: Floats, w: Bytes, out: Floats, start: int, stop: int) -> None:
        tile, band = new_tile(), 2 * max(4, BAND_VALUES // (2 * x.shape[1]))
        for first in range(0, len(x), band):
            x_band, out_band = x[first : first + band], out[first : first + band]
            for column in range(start * TILE_ROWS, stop * TILE_ROWS, TILE_ROWS):
                for k0 in range(0, x.shape[1], stride):
                    width = min(stride, x.shape[1] - k0)
                    for r in range(min(TILE_ROWS, len(w) - column)):
                        read(w, column + r, k0, width, tile, r)
                    multiply_tile(x_band, k0, tile, width, out_band, column)

    return multiply
