"""Arrays that start on a cache line, so that no vector load straddles two."""

import math
from typing import Any

import numpy as np

from kernelbook.core.arrays import Array

CACHE_LINE = 64


def aligned_empty(shape: int | tuple[int, ...], dtype: Any = np.float32) -> Array:
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any = np.float32) -> Array:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array
