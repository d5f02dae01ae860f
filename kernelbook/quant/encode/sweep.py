"""Each group's best step and offset, were they free to be any numbers.

Error is a jagged function of the step, so the search sweeps a range of steps. For each it rounds
the weights, and then moves the step to where it best fits the levels that they took.
"""

import numpy as np

from kernelbook.core.arrays import Array, Floats
from kernelbook.quant.encode.codebook import Codebook
from kernelbook.quant.encode.scheme import Scheme
from kernelbook.quant.encode.trials import Fit, Groups

T = dict(
    polish=2,
    n=14,
    n2=8,
    under=1.5,
    over=1.5,
    far=(1.35, 1.7),
    cb=(0.85, 1.15),
    cbp=0,
    an=5,
    au=1.0,
    ao=1.0,
)


def sweep(groups: Groups, scheme: Scheme) -> Fit:
    offsets, bounds, polishes = None, (0.0, 0.0), T["polish"]
    if isinstance(scheme.levels, Codebook):
        steps, polishes = _steps_by_size(groups, scheme.levels), T["cbp"]
    elif scheme.offset is None:
        steps = _steps_by_extreme(groups, scheme)
    else:
        # Sub-minimums all have one sign, and most groups need an offset below zero.
        bounds = (-np.inf, 0.0 if scheme.offset.listed else np.inf)
        steps, offsets = _steps_by_range(groups, scheme.levels.values, bounds[1])
    fit = groups.best_of("sweep", steps, offsets, refit=bounds)
    for _ in range(polishes):
        fit = groups.best_of("polish", fit.step[None], fit.offset[None], refit=bounds)
    return fit


def _steps_by_extreme(groups: Groups, scheme: Scheme) -> Floats:
    """Steps that put the largest weight near one end of the levels, or beyond it."""
    levels, listed = scheme.levels.values, scheme.step.listed
    extreme = np.where(groups.high >= -groups.low, groups.high, groups.low)
    far, near = sorted(levels[[0, -1]], key=abs, reverse=True)
    reaches = far * _reaches(len(levels), T["n"])
    if (
        scheme.step.floating is None
        and listed
        and listed.values[0] >= 0
        or (scheme.step.floating and listed and listed.values[0] >= 0)
    ):
        return np.abs(extreme / reaches[:, None, None])
    if near == -far:
        return np.abs(extreme / reaches[:, None, None])
    # A negative step mirrors the levels, so either end can serve either sign.
    other = near if near * far < 0 else -far
    reaches = np.append(reaches, other * _reaches(len(levels), T["n2"]))
    return extreme / reaches[:, None, None]


def _reaches(levels: int, count: int) -> Floats:
    """Where to put the largest weight, as a multiple of the last level."""
    if levels <= 4:
        return np.geomspace(1, 6, count, dtype=np.float32)
    half = levels / 2
    under = min(T["under"] * np.sqrt(half / 8), 0.3 * half)
    spacing = (under + T["over"]) / count
    places = (np.arange(count) - round(under / spacing)) * spacing
    return np.append(1 + places / half, T["far"]).astype(np.float32)


def _steps_by_range(groups: Groups, levels: Floats, most_offset: float) -> tuple[Array, Array]:
    """Steps and offsets that put the least and greatest weights near the two ends."""
    low = np.minimum(groups.low, most_offset)
    gap = np.ptp(levels) / (len(levels) - 1)
    margins = gap * np.linspace(-T["au"], T["ao"], T["an"], dtype=np.float32)
    below, above = (each.reshape(-1, 1, 1) for each in np.meshgrid(margins, margins))
    steps = (groups.high - low) / (np.ptp(levels) + below + above)
    return steps, np.minimum(low - steps * (levels[0] - below), most_offset)


def _steps_by_size(groups: Groups, book: Codebook) -> Floats:
    """Steps that make a typical entry about as long as the weights, and one for an outlier."""
    typical = np.sqrt(groups.energy / groups.mass / np.mean(book.rows**2))
    unclipped = np.maximum(-groups.low, groups.high) / np.abs(book.values).max()
    return np.stack([*(typical * factor for factor in T["cb"]), unclipped])
