"""Keeping hidden values out of the result when they are NaN or infinite, as 0 * NaN is NaN."""

from typing import Any

import numpy as np

from kernelbook.attention.fast.products import element
from kernelbook.attention.fast.softmax import HIDDEN
from kernelbook.core.arrays import Floats
from kernelbook.jit import cpu, simd
from kernelbook.jit.compiler import helper

LANES = 4 * cpu.float_lanes()


@helper
def all_finite(values: Floats) -> Any:
    """A NaN or an infinity survives any sum. An overflow is a harmless false alarm."""
    whole = values.size - values.size % LANES
    sums = simd.load_first(values, whole, LANES, values.size - whole)
    for at in range(0, whole, LANES):
        sums += simd.load(values, at, LANES)
    return np.isfinite(simd.total(sums))


def careful_accumulator(rows: int) -> Any:
    @helper
    def accumulate_seen(
        values: Floats, weights: Floats, terms: Floats, rescale: Any, outs: Floats
    ) -> None:
        """A slow `accumulate` that skips hidden keys. It adds in the same order, so bits agree."""
        count, d = values.shape
        for dim in range(d):
            total = simd.zeros(np.float32, rows)
            for key in range(count):
                weight = simd.load(weights, key * rows, rows)
                added = simd.fma(weight, element(values, key * d + dim), total)
                total = simd.where(simd.load(terms, key * rows, rows) > HIDDEN, added, total)
            at = dim * rows
            simd.store(outs, at, simd.fma(simd.load(outs, at, rows), rescale, total))

    return accumulate_seen
