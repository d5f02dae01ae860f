"""Finding the nearest entry of a codebook exactly, with one comparison for each entry.

An entry's error is that of its first half (its head) plus that of its second (its tail). A grid of
2,048 entries has at most 81 different heads and 81 tails, so each is scored once. What remains is
to find, for each head, the best of the tails that follow it.
"""

from typing import Any

import numpy as np
from numba import types

from kernelbook.core.arrays import Array, Floats
from kernelbook.jit import simd
from kernelbook.jit.compiler import helper, reads, writes
from kernelbook.jit.memory import aligned_empty
from kernelbook.quant.encode.rounding import LANES, read_only

# A tail's number replaces the lowest bits of its error, so one minimum finds both.
_TAG = 127
_WORST = 0x7F000000


@helper
def score_values(
    x: Floats, w: Floats, tile: int, first: int, step: Any, shift: Any, values: Floats, out: Floats
) -> None:
    """The error of each weight from `first`, were it to take each of the grid's few values."""
    for j in range(len(out) // len(values)):
        target = simd.load(x, (tile, first + j, 0), LANES) - step * shift
        weight = simd.load(w, (tile, first + j, 0), LANES)
        for v in range(len(values)):
            miss = simd.fma(step, -values[v], target)
            simd.store(out, (j * len(values) + v, 0), weight * miss * miss)


@helper
def score_half(misses: Floats, halves: Array, n: int) -> Any:
    error = simd.zeros(np.float32, LANES)
    for j in range(0, halves.shape[1], 2):
        error += simd.load(misses, halves[n, j], LANES) + simd.load(misses, halves[n, j + 1], LANES)
    return error


@helper
def nearest_entry(misses: Floats, tail_errors: Array, index: Any) -> tuple[Any, Any]:
    heads, tails, starts, followers, entry_at = index
    for tail in range(len(tails)):
        bits = simd.bitcast(score_half(misses, tails, tail), np.int32)
        simd.store(tail_errors, (tail, 0), (bits & ~_TAG) | tail)
    least, pair = simd.splat(np.float32(np.inf), LANES), simd.zeros(np.int32, LANES)
    for head in range(len(heads)):
        # Positive floats sort as their bits do.
        bits = simd.splat(np.int32(_WORST), LANES)
        for n in range(starts[head], starts[head + 1]):
            bits = simd.minimum(bits, simd.load(tail_errors, followers[n], LANES))
        error = simd.bitcast(bits & ~_TAG, np.float32) + score_half(misses, heads, head)
        pair = simd.where(error < least, (bits & _TAG) + head * (_TAG + 1), pair)
        least = simd.minimum(error, least)
    return least, simd.gather(entry_at, 0, pair)


@helper
def round_to_codebook(
    x: Floats, w: Floats, tile: int, step: Any, _: Any, tables: Any, out: Floats, codes: Array
) -> None:
    rows, values, shifts, index, misses, tail_errors, entries = tables
    width, run = rows.shape[1], len(entries)
    for first in range(0, codes.shape[1], run):
        least = simd.splat(np.float32(np.inf), LANES)
        for s in range(len(shifts)):
            total = simd.zeros(np.float32, LANES)
            for n in range(run):
                score_values(x, w, tile, (first + n) * width, step, shifts[s], values, misses)
                error, entry = nearest_entry(misses, tail_errors, index)
                simd.store(entries, (n, 0), entry + s * (len(rows) // len(shifts)))
                total += error
            for n in range(run):
                kept = simd.load(codes, (tile, first + n, 0), LANES)
                entry = simd.where(total < least, simd.load(entries, (n, 0), LANES), kept)
                simd.store(codes, (tile, first + n, 0), entry)
            least = simd.minimum(total, least)
    for n in range(codes.shape[1]):
        for lane in range(LANES):
            entry = np.uint32(codes[tile, n, lane])
            for j in range(width):
                out[n * width + j, lane] = rows[entry, j]


class Codebook:
    """A grid whose rows give `width` levels at once.

    Each `run` of entries has one of `shifts` added; code `s * len(grid) + row` means shift `s`.
    """

    def __init__(self, grid: Array, shifts: tuple[float, ...] = (0.0,), run: int = 1) -> None:
        self.width, self.run = grid.shape[1], run
        self.rows = np.concatenate([grid + shift for shift in shifts]).astype(np.float32)
        self.values = np.unique(self.rows)
        values, digits = np.unique(grid.astype(np.float32), return_inverse=True)
        self._values, self._shifts = values, np.array(shifts, np.float32)
        # Where `score_values` leaves the error of each weight of each entry.
        places = (digits.reshape(grid.shape) + len(values) * np.arange(self.width)) * LANES
        (heads, head), (tails, tail) = (
            np.unique(half, axis=0, return_inverse=True) for half in np.hsplit(places, 2)
        )
        head, tail = head.ravel(), tail.ravel()
        starts = np.concatenate([[0], np.bincount(head).cumsum()])
        followers = tail[np.argsort(head, kind="stable")] * LANES
        entry_at = np.zeros((len(heads), _TAG + 1), np.int32)
        entry_at[head, tail] = np.arange(len(grid))
        unsigned = (part.astype(np.uint32) for part in (heads, tails, starts, followers))
        self._index = read_only(*unsigned, entry_at)

    @property
    def rounder(self) -> tuple[Any, Any]:
        halves, numbers = reads(np.uint32, 2), reads(np.uint32, 1)
        index = types.Tuple([halves, halves, numbers, numbers, reads(np.int32, 2)])
        fixed = [reads(np.float32, 2), reads(np.float32, 1), reads(np.float32, 1), index]
        scratch = [writes(np.float32, 2), writes(np.int32, 2), writes(np.int32, 2)]
        return round_to_codebook, types.Tuple(fixed + scratch)

    def tables(self) -> tuple[Any, ...]:
        """What the rounder reads, and fresh room for its workings."""
        return (
            *read_only(self.rows, self._values, self._shifts),
            self._index,
            aligned_empty((self.width * len(self._values), LANES), np.float32),
            aligned_empty((_TAG + 1, LANES), np.int32),
            aligned_empty((self.run, LANES), np.int32),
        )
