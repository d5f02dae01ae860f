"""Given a step and an offset, choosing the level of each weight.

Each lane holds a different group of weights, so nothing is summed across lanes. A rounder works
on one tile, [weights in a group, lanes]. It has three parts: `prepare` runs once for a step, and
then `level` gives each weight's level, or `code` its number.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba import types

from kernelbook.core.arrays import Array, Floats
from kernelbook.jit import cpu, simd
from kernelbook.jit.compiler import helper, reads

LANES = 2 * cpu.float_lanes()
_BINS = 3840  # the boundaries of the built-in tables then fall between bins


class Rounder(NamedTuple):
    prepare: Callable[..., Any]
    level: Callable[..., Any]
    code: Callable[..., Any]
    tables_type: Any
    lanes: int


@helper
def reciprocal(value: Any) -> Any:
    return simd.where(value != 0, 1 / value, 0)


@helper
def prepare_even(x: Floats, w: Floats, tile: int, step: Any, offset: Any, tables: Any) -> Any:
    (levels,) = tables
    return reciprocal(step), levels[0], levels[-1]


@helper
def even_level(prepared: Any, i: int, target: Any) -> Any:
    slope, lowest, highest = prepared
    return simd.rint(simd.minimum(simd.maximum(target * slope, lowest), highest))


@helper
def even_code(prepared: Any, i: int, target: Any) -> Any:
    return simd.convert(even_level(prepared, i, target) - prepared[1], np.int32)


@helper
def prepare_table(x: Floats, w: Floats, tile: int, step: Any, offset: Any, tables: Any) -> Any:
    boundaries, by_bin, ruler = tables
    return reciprocal(step), boundaries, by_bin, ruler[0], ruler[1]


@helper
def table_level(prepared: Any, i: int, target: Any) -> Any:
    """Trials look the level up in narrow bins, which is quicker than comparing with each."""
    slope, _, by_bin, lowest, bins_per_unit = prepared
    place = simd.minimum(simd.maximum((target * slope - lowest) * bins_per_unit, 0), _BINS - 1)
    return simd.gather(by_bin, 0, simd.convert(place, np.int32))


@helper
def table_code(prepared: Any, i: int, target: Any) -> Any:
    place, code = target * prepared[0], simd.zeros(np.int32, LANES)
    for boundary in prepared[1]:
        code += simd.convert(place > boundary, np.int32)
    return code


_ROW = reads(np.float32, 1)
_EVEN = Rounder(prepare_even, even_level, even_code, types.UniTuple(_ROW, 1), LANES)
_TABLE = Rounder(prepare_table, table_level, table_code, types.UniTuple(_ROW, 3), LANES)


@dataclass(frozen=True, eq=False)
class Levels:
    """The values that one weight may take when the step is 1, rising, and the code of each."""

    values: Floats
    codes: Array
    width = 1

    @cached_property
    def rounder(self) -> Rounder:
        consecutive = np.round(self.values[0]) + np.arange(len(self.values))
        return _EVEN if np.array_equal(self.values, consecutive) else _TABLE

    def of_codes(self, codes: Array) -> Floats:
        return self.values[(codes[..., None] == self.codes).argmax(-1)]

    def tables(self) -> tuple[Array, ...]:
        if self.rounder is _EVEN:
            return read_only(self.values)
        lowest, bins_per_unit = self.values[0], _BINS / np.ptp(self.values)
        boundaries = self.values[:-1] / 2 + self.values[1:] / 2
        middles = lowest + (np.arange(_BINS) + 0.5) / bins_per_unit
        by_bin = self.values[np.searchsorted(boundaries, middles)]
        return read_only(boundaries, by_bin, np.array([lowest, bins_per_unit], np.float32))


def read_only(*arrays: Array) -> tuple[Array, ...]:
    """Inside a tuple, numba matches an array's flags exactly."""
    views = tuple(np.ascontiguousarray(array).view() for array in arrays)
    for view in views:
        view.flags.writeable = False
    return views
