"""What one memory instruction costs each warp that runs it."""

import numpy as np

from kernelbook.core.arrays import Array
from kernelbook.devices.cuda_language import WARP_SIZE

BANKS = 32
BANK_BYTES = 4
SECTOR_BYTES = 32


def sectors(slots: Array, addresses: Array) -> int:
    """Global memory moves whole 32-byte sectors: how many the warps touch between them."""
    return len(_distinct(slots // WARP_SIZE, addresses // SECTOR_BYTES))


def bank_conflicts(slots: Array, addresses: Array, itemsize: int) -> int:
    """How many passes over shared memory the warps need beyond their first.

    A bank gives out one word in a pass, to as many lanes as want that word. Eight-byte values
    are served half a warp at a time.
    """
    groups = slots // (WARP_SIZE // 2 if itemsize > BANK_BYTES else WARP_SIZE)
    wanted = _distinct(groups, addresses // BANK_BYTES)
    banks = (wanted >> 32) * BANKS + (wanted & (BANKS - 1))
    words = np.bincount(banks, minlength=(groups[-1] + 1) * BANKS)
    passes = words.reshape(-1, BANKS).max(axis=1)
    return int(passes.sum() - np.count_nonzero(passes))


def _distinct(groups: Array, units: Array) -> Array:
    """Each (group, unit) pair once, packed in 64 bits."""
    pairs = groups << 32 | units
    if (pairs[1:] < pairs[:-1]).any():  # neighbouring lanes mostly go in order already
        pairs.sort()
    return pairs[np.append(True, pairs[1:] != pairs[:-1])]
