"""What the walk needs from a way of doing attention's two matrix products."""

from typing import Any, NamedTuple

from kernelbook.core.arrays import Floats
from kernelbook.jit import simd
from kernelbook.jit.compiler import helper

# The products work in whole groups, and may touch this many keys or dimensions past the last.
SPARE = 32


class Products(NamedTuple):
    """`keys` and `values` are one tile, [key, dim]. `scores` and `outs` are [key or dim, row]."""

    rows: int  # in a strip
    strips: int  # at most, in a job; they share each tile while it is in the cache
    key_tile: int
    query_slot: Any  # (dim, row) -> where `score` wants that number among the strip's queries
    score: Any  # (keys, queries, scale, scores): scores = scale * keys @ queries
    accumulate: Any  # (values, weights, rescale, outs): outs = outs * rescale + values.T @ weights


@helper
def element(array: Floats, position: int) -> Any:
    """`array.flat[position]`, without numba's test for a negative index."""
    return simd.lane(simd.load(array, position, 1), 0)
