"""Masks and online softmax for a strip. Each SIMD lane is a row, and arrays are [key, row].

Lane counts must be known when compiling, so each helper is made by a function of `rows`.
"""

from typing import Any, NamedTuple

import numpy as np

from kernelbook.core.arrays import Array, Bytes, Floats
from kernelbook.jit import cpu, simd
from kernelbook.jit.compiler import helper
from kernelbook.jit.exp import exp

HIDDEN = np.float32(-np.inf)
# Where a running maximum starts. From -inf, a hidden key would weigh exp(-inf + inf) = NaN.
LOWEST = np.finfo(np.float32).min
# What a strip keeps for each row: which query it is, and its running maximum and sum.
HEAD, QUERY = 0, 1
TOP, TOTAL = 0, 1


class Masks(NamedTuple):
    """What hides keys. At most one of the two arrays is not empty."""

    allowed: Bytes
    bias: Floats
    offset: int  # query i sees the keys j <= i + offset


def mask_reader(rows: int) -> Any:
    @helper
    def read_mask(
        mask: Array, batch: int, places: Array, first: int, count: int, terms: Floats
    ) -> None:
        """Gather each row's entry of a mask, key by key. Bytes are booleans; floats are added."""
        _, head_stride, query_stride, _ = mask.strides
        offsets = simd.load(places, (HEAD, 0), rows) * (head_stride // mask.itemsize)
        offsets += simd.load(places, (QUERY, 0), rows) * (query_stride // mask.itemsize)
        for key in range(count):
            if head_stride == query_stride == 0:
                entries = simd.splat(mask[batch, 0, 0, first + key], rows)
            else:
                entries = simd.gather(mask, (batch, 0, 0, first + key), offsets)
            term = simd.convert(entries, np.float32)
            if mask.itemsize == 1:
                term = simd.where(term == 0, HIDDEN, simd.zeros(np.float32, rows))
            simd.store(terms, key * rows, term)

    @helper
    def read_masks(
        masks: Masks, batch: int, places: Array, first: int, count: int, terms: Floats
    ) -> Any:
        """Fill `terms` with what the masks add to each score.

        Returns whether any key is seen, and whether any term is other than zero.
        """
        allowed, bias, offset = masks
        if allowed.size:
            read_mask(allowed, batch, places, first, count, terms)
        elif bias.size:
            read_mask(bias, batch, places, first, count, terms)
        else:
            for key in range(count):
                simd.store(terms, key * rows, simd.zeros(np.float32, rows))
        last_seen = simd.load(places, (QUERY, 0), rows) + (offset - first)
        last_seen = simd.convert(simd.minimum(last_seen, count), np.int32)
        highest, lowest = simd.splat(HIDDEN, rows), simd.zeros(np.float32, rows)
        for key in range(count):
            term = simd.where(last_seen >= key, simd.load(terms, key * rows, rows), HIDDEN)
            simd.store(terms, key * rows, term)
            highest, lowest = simd.maximum(term, highest), simd.minimum(term, lowest)
        any_term = simd.any_lane(highest > 0) or simd.any_lane(lowest < 0)
        return simd.any_lane(highest > HIDDEN), any_term

    return read_masks


def mask_adder(rows: int) -> Any:
    @helper
    def add_mask(scores: Floats, count: int, terms: Floats) -> None:
        """A hidden score is replaced and not added to, as it may be NaN."""
        for at in range(0, count * rows, rows):
            term = simd.load(terms, at, rows)
            added = simd.load(scores, at, rows) + term
            simd.store(scores, at, simd.where(term > HIDDEN, added, term))

    return add_mask


def weigher(rows: int) -> Any:
    # exp is a long chain of steps that each wait for the last, so several keys go at once.
    lanes = max(rows, 4 * cpu.float_lanes())
    for_each_key = simd.shuffler(np.arange(lanes) % rows)

    @helper
    def weigh(scores: Floats, count: int, running: Floats) -> Any:
        """Turn a tile's scores into weights. Returns the factor that rescales all before it."""
        old_top = top = simd.load(running, (TOP, 0), rows)
        for key in range(count):
            top = simd.maximum(simd.load(scores, key * rows, rows), top)
        simd.store(scores, count * rows, simd.splat(HIDDEN, lanes))
        for at in range(0, count * rows, lanes):
            simd.store(scores, at, exp(simd.load(scores, at, lanes) - for_each_key(top)))
        total = simd.zeros(np.float32, rows)
        for key in range(count):
            total += simd.load(scores, key * rows, rows)

        rescale = exp(old_top - top)
        total = simd.fma(simd.load(running, (TOTAL, 0), rows), rescale, total)
        simd.store(running, (TOP, 0), top)
        simd.store(running, (TOTAL, 0), total)
        return rescale

    return weigh
