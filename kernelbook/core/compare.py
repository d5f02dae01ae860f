"""Comparing results in ways that a NaN cannot slip through."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from kernelbook.core.errors import InputError


def _pair(got: ArrayLike, expected: ArrayLike, dtype: DTypeLike) -> tuple[NDArray, NDArray]:
    with np.errstate(invalid="ignore"):  # widening a signalling NaN
        a, b = np.asarray(got, dtype), np.asarray(expected, dtype)
    if a.shape != b.shape:
        raise InputError(f"Cannot compare shape {a.shape} with shape {b.shape}.")
    return a, b


def errors(got: ArrayLike, expected: ArrayLike) -> NDArray[np.float64]:
    """Absolute differences: 0 where NaNs or infinities agree, infinite where they do not."""
    a, b = _pair(got, expected, np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        gap = np.abs(a - b)
    agree = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(agree, 0.0, np.where(np.isnan(gap), np.inf, gap))


def max_error(got: ArrayLike, expected: ArrayLike) -> float:
    """The largest of `errors`."""
    return float(errors(got, expected).max(initial=0.0))


def mismatches(
    got: ArrayLike, expected: ArrayLike, *, rtol: float = 0.0, atol: float = 0.0
) -> NDArray[np.bool_]:
    """True wherever `got` is further from `expected` than the tolerance allows."""
    a, b = _pair(got, expected, np.float64)
    return errors(a, b) > atol + rtol * np.abs(np.where(np.isfinite(b), b, 0.0))


def bit_mismatches(got: ArrayLike, expected: ArrayLike) -> NDArray[np.bool_]:
    """True wherever float32 bits differ. The sign of zero counts; a NaN's payload does not."""
    a, b = _pair(got, expected, np.float32)
    return (a.view(np.uint32) != b.view(np.uint32)) & ~(np.isnan(a) & np.isnan(b))


def relative_rms(got: ArrayLike, expected: ArrayLike) -> float:
    """The size of the error as a share of the size of the signal."""
    a, b = _pair(got, expected, np.float64)
    noise, signal = np.square(errors(a, b)).sum(), np.square(b[np.isfinite(b)]).sum()
    if noise == 0:
        return 0.0
    return float(np.sqrt(noise / signal)) if signal else float("inf")
