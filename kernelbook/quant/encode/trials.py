"""The encoder's one inner loop: try many steps on every group of weights, and keep the best.

A group is the run of weights that shares a step and an offset: weight ≈ step × level + offset.
Arrays with a value for each group are [groups in a block, blocks].
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernelbook.core.arrays import Array, Floats
from kernelbook.jit import simd
from kernelbook.jit.compiler import Kernel, helper, kernel, reads, writes
from kernelbook.jit.memory import aligned_empty
from kernelbook.quant.encode.codebook import Codebook
from kernelbook.quant.encode.rounding import LANES, Levels, reciprocal

_TILES, _ROWS = reads(np.float32, 3), reads(np.float32, 2)


class Fit(NamedTuple):
    """Each group's best trial. The sums are weighted, over its levels q and residuals r."""

    error: Floats
    trial: Floats
    step: Floats
    offset: Floats
    q: Floats
    qq: Floats
    r: Floats
    rq: Floats

    def pick(self, candidates: Array) -> Array:
        """Each group's winner among [trials, groups in a block, blocks]."""
        size = self.trial.size
        return candidates.ravel()[self.trial.astype(np.intp) * size + _places(self.trial.shape)]


def _places(shape: tuple[int, ...]) -> Array:
    return np.arange(np.prod(shape)).reshape(shape)


@helper
def residual_sums(x: Floats, w: Floats, tile: int, levels: Floats, step: Any, offset: Any) -> Any:
    rr = q = qq = r = rq = simd.zeros(np.float32, LANES)
    for i in range(x.shape[1]):
        level, weight = simd.load(levels, (i, 0), LANES), simd.load(w, (tile, i, 0), LANES)
        residual = simd.fma(-step, level, simd.load(x, (tile, i, 0), LANES) - offset)
        weighted, weighted_level = weight * residual, weight * level
        rr = simd.fma(weighted, residual, rr)
        rq = simd.fma(weighted, level, rq)
        qq = simd.fma(weighted_level, level, qq)
        q += weighted_level
        r += weighted
    return rr, q, qq, r, rq


@helper
def least_squares(mass: Any, q: Any, qq: Any, r: Any, rq: Any, least: Any, most: Any) -> Any:
    """The best changes to the step and (within bounds) the offset, if the levels stay."""
    spread = mass * qq - q * q
    lift = simd.where(spread > 1e-5 * mass * qq, (qq * r - q * rq) / spread, 0)
    lift = simd.minimum(simd.maximum(lift, least), most)
    return (rq - lift * q) * reciprocal(qq), lift


@cache
def _trial_kernel(round_tile: Any, tables_type: Any) -> Kernel:
    outputs = writes(np.float32, 2), writes(np.float32, 2), writes(np.int32, 3)

    @kernel(
        *(_TILES, _TILES, reads(np.float32, 1), _ROWS, _ROWS, tables_type),
        *(bool, np.float32, np.float32, writes(np.float32, 2), *outputs),
    )
    def run_trials(
        x: Floats,
        w: Floats,
        masses: Floats,
        steps: Floats,
        offsets: Floats,
        tables: Any,
        refit: bool,
        least_offset: float,
        most_offset: float,
        levels: Floats,
        errors: Floats,
        best: Floats,
        codes: Array,
    ) -> None:
        for tile in range(len(x)):
            at = tile * LANES
            mass = simd.load(masses, at, LANES)
            for trial in range(len(steps)):
                step = simd.load(steps, (trial, at), LANES)
                offset = simd.load(offsets, (trial % len(offsets), at), LANES)
                round_tile(x, w, tile, step, offset, tables, levels, codes)
                error, q, qq, r, rq = residual_sums(x, w, tile, levels, step, offset)
                if refit:
                    least, most = least_offset - offset, most_offset - offset
                    stretch, lift = least_squares(mass, q, qq, r, rq, least, most)
                    error -= stretch * (rq - lift * q) + lift * (2 * r - lift * mass)
                    step, offset = step + stretch, offset + lift
                if len(errors):
                    simd.store(errors, (trial, at), error)
                better = error < simd.load(best, (0, at), LANES)
                found = (error, simd.splat(np.float32(trial), LANES), step, offset, q, qq, r, rq)
                for row in range(len(found)):
                    kept = simd.load(best, (row, at), LANES)
                    simd.store(best, (row, at), simd.where(better, found[row], kept))

    return run_trials


@kernel(_TILES, writes(np.float32, 4))
def _to_tiles(blocks: Floats, tiles: Floats) -> None:
    for block in range(len(blocks)):
        for group in range(blocks.shape[1]):
            for i in range(blocks.shape[2]):
                tiles[group, block // LANES, i, block % LANES] = blocks[block, group, i]


class Groups:
    """Blocks of weights, laid out for trials. Zero blocks are added to fill the last tile.

    Each block is divided by a power of two, `unit`, so that no square overflows or vanishes.
    Steps and offsets are in those units.
    """

    def __init__(
        self, x: Floats, importance: Floats | None, size: int, levels: Levels | Codebook
    ) -> None:
        self.levels, self.count = levels, len(x)
        self._x = self._tiled(x, size, 0)
        self.shape = (len(self._x), self._x.shape[1] * LANES)
        low, high = self._x.min(2), self._x.max(2)
        _, exponent = np.frexp(np.maximum(-low, high).max(0))
        unit = np.ldexp(np.float32(1), np.maximum(exponent - 1, -100))
        self._x /= unit[:, None]
        self.unit = unit.ravel()
        self.low, self.high = (low / unit).reshape(self.shape), (high / unit).reshape(self.shape)
        self._w = self._tiled(importance, size, 1, shape=self._x.shape)
        self.mass = self._w.sum(2).reshape(self.shape)
        self.energy = np.einsum("gtil,gtil,gtil->gtl", self._w, self._x, self._x)
        self.energy = self.energy.reshape(self.shape)
        tiles = self._x.shape[0] * self._x.shape[1]
        self._codes = aligned_empty((tiles, size // levels.width, LANES), np.int32)
        self._codes.fill(0)

    @staticmethod
    def _tiled(x: Floats | None, size: int, filler: float, shape: Any = None) -> Floats:
        if x is not None:
            shape = (x.shape[1] // size, -(-len(x) // LANES), size, LANES)
        tiles = aligned_empty(shape, np.float32)
        tiles[:, 0 if x is None else -1 :] = filler
        if x is not None:
            _to_tiles(x.reshape(len(x), -1, size), tiles)
        return tiles

    def best_of(
        self,
        stage: str,
        steps: Array,
        offsets: Array | None = None,
        *,
        refit: tuple[float, float] | None = None,
    ) -> Fit:
        """Round with each of [trials, *shape] steps and offsets, and return the best.

        With `refit`, each is first improved by least squares, its offset staying in that range.
        """
        return self._run(steps, offsets, refit, np.empty((0, 0), np.float32))

    def codes(self, step: Array, offset: Array | None = None) -> Array:
        """The number of each weight's nearest level (or each run's entry), as [blocks, codes]."""
        offsets = None if offset is None else offset[None]
        self._run(step[None], offsets, None, np.empty((0, 0), np.float32))
        by_tile = self._codes.reshape(self.shape[0], -1, *self._codes.shape[1:])
        return by_tile.transpose(1, 3, 0, 2).reshape(self.shape[1], -1)[: self.count]

    def _run(
        self, steps: Array, offsets: Array | None, refit: tuple[float, float] | None, errors: Floats
    ) -> Fit:
        groups, size = self.mass.size, self._x.shape[2]
        best = aligned_empty((len(Fit._fields), groups), np.float32)
        best[0], best[1:] = np.inf, 0
        _trial_kernel(*self.levels.rounder)(
            self._x.reshape(-1, size, LANES),
            self._w.reshape(-1, size, LANES),
            self.mass.ravel(),
            np.ascontiguousarray(steps, np.float32).reshape(-1, groups),
            np.ascontiguousarray(np.zeros(groups) if offsets is None else offsets, np.float32)
            .reshape(-1, groups),
            self.levels.tables(),
            refit is not None,
            *(refit or (0, 0)),
            aligned_empty((size, LANES), np.float32),
            errors,
            best,
            self._codes,
        )  # fmt: skip
        return Fit(*best.reshape(-1, *self.shape))
