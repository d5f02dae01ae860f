"""Placing a name beside each point of a crowded chart."""

from collections.abc import Sequence

import numpy as np

from kernelbook.core.arrays import Array

_HALF_HEIGHT, _CLEARANCE = 7, 6
_ANGLES = np.radians([0, 180, 30, -30, 150, 210, 60, -60, 120, 240, 90, 270])
_REACHES = (8, 16, 28, 42, 58, 76)


def place_labels(
    points: Array, widths: Sequence[float], size: tuple[float, float], line: Array
) -> Array:
    """The middle of each label, in pixels: near its point, and clear of the others and the line."""
    middles = [*line, *points]
    halves = [np.ones(2)] * len(line) + [np.full(2, _CLEARANCE)] * len(points)
    for point, width in zip(points, widths, strict=True):
        half = np.array([width / 2 + 2, _HALF_HEIGHT])
        directions = np.stack([np.cos(_ANGLES), -np.sin(_ANGLES)], axis=1)
        sideways = np.sign(directions.round(3)) * [half[0], 0]
        spots = np.vstack([point + sideways + reach * directions for reach in _REACHES])
        covered = (np.abs(spots[:, np.newaxis] - middles) < half + halves).all(axis=2).sum(axis=1)
        outside = ((spots < half) | (spots + half > size)).any(axis=1)
        middles.append(spots[np.argmin(covered + 2 * outside)])
        halves.append(half)
    return np.array(middles[-len(points) :])
