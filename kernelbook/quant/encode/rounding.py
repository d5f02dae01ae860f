"""Given a step and an offset, choosing the level of each weight.

Each lane holds a different group of weights, so nothing is summed across lanes. A rounder reads
one tile, [weights in a group, LANES], and writes the levels that it chose and their numbers.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from kernelbook.core.arrays import Array, Floats
from kernelbook.jit import cpu, simd
from kernelbook.jit.compiler import helper, reads

LANES = 2 * cpu.float_lanes()


@helper
def reciprocal(value: Any) -> Any:
    return simd.where(value != 0, 1 / value, 0)


@helper
def round_evenly(
    x: Floats, _: Floats, tile: int, step: Any, offset: Any, tables: Any, out: Floats, codes: Array
) -> None:
    (levels,) = tables
    lowest, spacing, last = levels[0], levels[1] - levels[0], np.float32(len(levels) - 1)
    slope = reciprocal(step * spacing)
    start = -offset * slope - lowest / spacing
    for i in range(x.shape[1]):
        place = simd.fma(simd.load(x, (tile, i, 0), LANES), slope, start)
        code = simd.rint(simd.minimum(simd.maximum(place, 0), last))
        simd.store(out, (i, 0), simd.fma(code, spacing, lowest))
        simd.store(codes, (tile, i, 0), simd.convert(code, np.int32))


@helper
def round_to_table(
    x: Floats, _: Floats, tile: int, step: Any, offset: Any, tables: Any, out: Floats, codes: Array
) -> None:
    levels, boundaries = tables
    slope = reciprocal(step)
    for i in range(x.shape[1]):
        place = (simd.load(x, (tile, i, 0), LANES) - offset) * slope
        level, code = simd.splat(levels[0], LANES), simd.zeros(np.int32, LANES)
        for below in range(len(boundaries)):
            above = place > boundaries[below]
            level = simd.where(above, levels[below + 1], level)
            code = simd.where(above, code + 1, code)
        simd.store(out, (i, 0), level)
        simd.store(codes, (tile, i, 0), code)


@dataclass(frozen=True, eq=False)
class Levels:
    """The values that one weight may take when the step is 1, rising, and the code of each."""

    values: Floats
    codes: Array
    width = 1

    @property
    def rounder(self) -> tuple[Any, Any]:
        """The helper that rounds, and numba's type for its tables."""
        if self._is_even:
            return round_evenly, types.UniTuple(reads(np.float32, 1), 1)
        return round_to_table, types.UniTuple(reads(np.float32, 1), 2)

    def tables(self) -> tuple[Array, ...]:
        boundaries = self.values[:-1] / 2 + self.values[1:] / 2
        return read_only(self.values) if self._is_even else read_only(self.values, boundaries)

    @property
    def _is_even(self) -> bool:
        return not np.diff(self.values, 2).any()


def read_only(*arrays: Array) -> tuple[Array, ...]:
    """Inside a tuple, numba matches an array's flags exactly."""
    views = tuple(np.ascontiguousarray(array).view() for array in arrays)
    for view in views:
        view.flags.writeable = False
    return views
