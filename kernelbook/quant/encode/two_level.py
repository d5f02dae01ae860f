"""Storing each group's step as the block's scale times a small integer, and its offset likewise."""

from typing import NamedTuple

import numpy as np

from kernelbook.core.arrays import Array, Floats
from kernelbook.quant.encode.scheme import Factor, Listed, Scheme
from kernelbook.quant.encode.trials import Fit, Groups

T = dict(lo=0.85, hi=1.15, n=13, s=3, m=2, rounds=2)


class Stored(NamedTuple):
    """A step or an offset: each block's float, and each group's place among the multipliers."""

    scale: Floats
    place: Array


def store_in_two_levels(groups: Groups, scheme: Scheme, ideal: Fit) -> tuple[dict[str, Array], Fit]:
    factors = [factor for factor in (scheme.step, scheme.offset) if factor]
    if scheme.offset is None:
        scales = [_block_scale(groups, scheme.step, ideal.step, ideal.qq)]
    else:
        # The offset can make up for part of a wrong step.
        stiffness = ideal.qq - ideal.q**2 / groups.mass
        scales = [
            _block_scale(groups, scheme.step, ideal.step, stiffness),
            _block_scale(groups, scheme.offset, ideal.offset, groups.mass),
        ]
    places, fit = _choose_multipliers(groups, factors, scales, ideal)
    for _ in range(T["rounds"] - 1):
        new_scales = _refit_scales(groups, factors, scales, places, fit)
        new_places, new = _choose_multipliers(groups, factors, new_scales, fit)
        better = new.error.sum(0) < fit.error.sum(0)
        scales = list(np.where(better, new_scales, scales))
        places = list(np.where(better, new_places, places))
        fit = Fit(*np.where(better, new, fit))
    useful = fit.error.sum(0) < groups.energy.sum(0)
    fields = {}
    for factor, scale, place in zip(factors, scales, places, strict=True):
        assert factor.floating
        assert factor.listed
        fields[factor.floating.name] = np.where(useful, scale, 0)[None]
        fields[factor.listed.field.name] = factor.listed.codes[place]
    return fields, fit


def _multipliers(factor: Factor) -> Floats:
    assert factor.listed
    return factor.listed.values


def _place_of(values: Floats, wanted: Array) -> Array:
    """Where `wanted` falls among rising `values`, as a fractional index."""
    if np.diff(values, 2).any():
        return np.interp(np.nan_to_num(wanted), values, np.arange(len(values)))
    # fmax and fmin also turn the NaN of 0 / 0 into a valid place.
    return np.fmin(np.fmax((wanted - values[0]) / (values[1] - values[0]), 0), len(values) - 1)


def _block_scale(groups: Groups, factor: Factor, ideal: Floats, stiffness: Floats) -> Floats:
    """The scale whose multiples come closest to the ideals. Near each, error is a parabola."""
    values = _multipliers(factor)
    high, low = ideal.max(0), ideal.min(0)
    plain = np.where(high >= -low, high, low) * groups.unit / max(values[[0, -1]], key=abs)
    ratios = np.linspace(T["lo"], T["hi"], T["n"], dtype=np.float32)[:, None]
    # A subnormal scale is coarse, and one that rounds down would clip every group.
    scales = factor.rounded(np.vstack([plain * ratios, plain + np.copysign(2**-25, plain)]))
    units = (scales / groups.unit)[:, None]
    misses = values[np.rint(_place_of(values, ideal / units)).astype(np.intp)] * units - ideal
    best = np.einsum("tgb,tgb,gb->tb", misses, misses, stiffness).argmin(0)
    return np.take_along_axis(scales, best[None], 0)[0]


def _around(values: Floats, wanted: Array, count: int) -> Array:
    """The places of the `count` values nearest to each of `wanted`, along a new first axis."""
    first = np.rint(_place_of(values, wanted) - (count - 1) / 2).astype(np.intp)
    return np.add.outer(np.arange(count), first).clip(0, len(values) - 1)


def _choose_multipliers(
    groups: Groups, factors: list[Factor], scales: list[Floats], near: Fit
) -> tuple[list[Array], Fit]:
    values, unit = _multipliers(factors[0]), scales[0] / groups.unit
    places = _around(values, near.step / unit, T["s"])
    steps = values[places] * unit
    if len(factors) == 1:
        fit = groups.best_of("store", steps)
        return [fit.pick(places)], fit
    # For each step, try the offsets that keep the mean level where it was.
    values, unit = _multipliers(factors[1]), scales[1] / groups.unit
    centred = near.offset + (near.step - steps) * (near.q / groups.mass)
    offset_places = _around(values, centred / unit, T["m"])
    places, steps = (np.tile(each, (T["m"], 1, 1)) for each in (places, steps))
    fit = groups.best_of("store", steps, values[offset_places] * unit)
    return [fit.pick(places), fit.pick(offset_places)], fit


def _refit_scales(
    groups: Groups, factors: list[Factor], scales: list[Floats], places: list[Array], fit: Fit
) -> list[Floats]:
    """Least squares for the block's floats, with every integer held still."""
    a, *rest = (_multipliers(f)[place] for f, place in zip(factors, places, strict=True))
    aa, ar = (a * a * fit.qq).sum(0), (a * fit.rq).sum(0)
    changes = [ar / aa]
    for b in rest:
        ab, bb, br = (a * b * fit.q).sum(0), (b * b * groups.mass).sum(0), (b * fit.r).sum(0)
        lift = np.nan_to_num((aa * br - ab * ar) / (aa * bb - ab * ab), posinf=0, neginf=0)
        changes = [(ar - lift * ab) / aa, lift]
    return [
        factor.rounded(scale + np.nan_to_num(change) * groups.unit)
        for factor, scale, change in zip(factors, scales, changes, strict=True)
    ]
