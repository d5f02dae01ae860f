"""The search for a block's scales, in three stages.

1. Sweep: find each group's best step and offset as if they could be any numbers.
2. Store: try the values near those that the format can hold.
3. Round each weight, under the stored values, to its nearest level.
"""

import numpy as np

from kernelbook.core.arrays import Array
from kernelbook.quant.encode.groups import Fit, Groups
from kernelbook.quant.encode.scheme import Factor, Listed, Scheme
from kernelbook.quant.encode.sweep import sweep
from kernelbook.quant.encode.two_level import store_in_two_levels

Fields = dict[str, Array]


def search(groups: Groups, scheme: Scheme) -> tuple[Fields, Array]:
    """Return the fields that hold scales, as [groups, blocks], and the codes under them."""
    ideal = sweep(groups, scheme)
    if scheme.step.floating and scheme.step.listed:
        return store_in_two_levels(groups, scheme, ideal)
    if scheme.step.listed:
        fields, fit = _store_listed(groups, scheme.step.listed, ideal)
    else:
        fields, fit = _store_floats(groups, scheme, ideal)
    return fields, groups.round(fit.step, fit.offset)[1]


def _store_listed(groups: Groups, scales: Listed, ideal: Fit) -> tuple[Fields, Fit]:
    """Listed scales are far apart, so also try those around the one that just avoids clipping."""
    unclipped = groups.unclipped_step()
    places = np.concatenate(
        [
            np.searchsorted(scales.values, step * groups.unit) + around[:, None, None]
            for step, around in ((ideal.step, np.arange(-1, 1)), (unclipped, np.arange(-3, 7)))
        ]
    ).clip(0, len(scales.values) - 1)
    fit = groups.best_of("store", scales.values[places] / groups.unit)
    return {scales.field.name: scales.codes[fit.pick(places)]}, fit


def _store_floats(groups: Groups, scheme: Scheme, ideal: Fit) -> tuple[Fields, Fit]:
    """Rounding a float can spoil the ideal, above all a tiny one. Zeros are the last resort."""
    step, offset, zero = scheme.step, scheme.offset, np.zeros_like(ideal.step)
    ideal_step = ideal.step * groups.unit
    steps = np.stack([step.rounded(ideal_step), step.rounded_outward(ideal_step), zero])
    if offset is None:
        fit = groups.best_of("store", steps / groups.unit)
        return {_name(step): fit.pick(steps)}, fit
    # A step that was rounded turns about the mean level; an offset that was cut short stretches it.
    centred = ideal.offset * groups.unit + (ideal_step - steps) * ideal.q / groups.mass
    lowest = offset.rounded(groups.low * groups.unit)
    spanning = (groups.high * groups.unit - lowest) / np.ptp(groups.levels.values)
    steps = np.stack([*steps, step.rounded(spanning), zero])
    offsets = np.stack([*offset.rounded(centred), lowest, zero])
    fit = groups.best_of("store", steps / groups.unit, offsets / groups.unit)
    return {_name(step): fit.pick(steps), _name(offset): offset.sign * fit.pick(offsets)}, fit


def _name(factor: Factor) -> str:
    assert factor.floating
    return factor.floating.name
