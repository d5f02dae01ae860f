"""`quantize`: checking its arguments, and sharing the blocks among threads."""

from typing import Any

import numpy as np

from kernelbook.core.arrays import Array, Floats, as_real
from kernelbook.core.errors import InputError
from kernelbook.core.names import match_name
from kernelbook.jit.threads import in_parallel
from kernelbook.quant.describe import Format
from kernelbook.quant.encode.blocks import searched_fields
from kernelbook.quant.encode.nearest import RULES, nearest_fields, nearest_limits
from kernelbook.quant.encode.packing import pack_into
from kernelbook.quant.encode.scheme import scheme_of
from kernelbook.quant.formats import FORMATS, get_format
from kernelbook.quant.tensor import QuantTensor

METHODS = ("search", "nearest")
_WEIGHTS_AT_A_TIME = 1 << 18
_WORK_PER_WEIGHT = 100
# A column of no importance still gets a sensible code, where that costs the others nothing.
_LEAST_IMPORTANCE = 1e-7


class WeightError(InputError):
    """A weight cannot be stored. It is at `position`."""

    def __init__(self, position: tuple[int, ...], problem: str) -> None:
        super().__init__(position, problem)
        self.position, self.problem = position, problem

    def __str__(self) -> str:
        return f"The weight at [{', '.join(map(str, self.position))}] {self.problem}"


def quantize(
    x: Any, format: str | Format, *, importance: Any = None, method: str = "search"
) -> QuantTensor:
    """Encode weights [..., n] in a block format whose block size divides n.

    "search" minimises the squared error, weighted by `importance` (one value for each of the n
    columns) if that is given. "nearest" is ggml's one-pass rule, for the formats that have one.
    """
    fmt = get_format(format)
    method = check_method(fmt, method, weighted=importance is not None)
    array = checked_weights(x, fmt, method)
    if importance is None:
        by_block = np.ones((1, fmt.block_size), np.float32)
    else:
        by_block = checked_importance(importance, array.shape[-1]).reshape(-1, fmt.block_size)
    blocks = array.reshape(-1, fmt.block_size)
    data = np.zeros((len(blocks), fmt.block_bytes), np.uint8)

    def encode(start: int, stop: int) -> None:
        piece = np.require(blocks[start:stop], np.float32, ["C", "A"])
        with np.errstate(all="ignore"):  # blocks of zeros divide by zero, harmlessly
            if method == "nearest":
                fields = nearest_fields(fmt, piece)
            else:
                fields = searched_fields(fmt, piece, np.roll(by_block, -start, axis=0))
        pack_into(data[start:stop], fmt, fields)

    def encode_in_pieces(start: int, stop: int) -> None:
        step = _WEIGHTS_AT_A_TIME // fmt.block_size
        for first in range(start, stop, step):
            encode(first, min(first + step, stop))

    pieces = 1 + array.size // (16 * _WEIGHTS_AT_A_TIME)
    work = _WORK_PER_WEIGHT * array.size
    in_parallel(encode_in_pieces, len(blocks), work=work, pieces_per_thread=pieces)
    row_bytes = array.shape[-1] // fmt.block_size * fmt.block_bytes
    return QuantTensor(data.reshape(*array.shape[:-1], row_bytes), fmt)


def check_method(fmt: Format, method: str, *, weighted: bool) -> str:
    method = match_name(method, METHODS, "method")
    if method == "nearest" and fmt not in RULES:
        raise InputError(
            f"{fmt.name} needs method='search'. Only these have a rule for 'nearest': "
            f"{', '.join(each.name for each in RULES)}."
        )
    if method == "nearest" and weighted:
        raise InputError("method='nearest' cannot use importance. Use method='search'.")
    return method


def checked_weights(x: Any, fmt: Format, method: str) -> Array:
    least, most = nearest_limits(fmt) if method == "nearest" else scheme_of(fmt).limits
    least, most = (float(np.clip(limit, -3.4028234e38, 3.4028234e38)) for limit in (least, most))
    array = as_real(x, "x")
    if array.ndim == 0:
        raise InputError(f"x is one number, but {fmt.name} stores rows of {fmt.block_size}.")
    if (length := array.shape[-1]) % fmt.block_size:
        fitting = [name for name, each in FORMATS.items() if length % each.block_size == 0]
        cure = f"These fit: {', '.join(fitting)}." if fitting else "No built-in format fits them."
        raise InputError(
            f"{fmt.name} stores blocks of {fmt.block_size} weights, "
            f"which do not divide rows of {length}. {cure}"
        )
    with np.errstate(invalid="ignore"):
        if array.size and not least <= float(array.min()) <= float(array.max()) <= most:
            raise _first_misfit(array, fmt, least, most)
    return array


def _first_misfit(array: Array, fmt: Format, least: float, most: float) -> WeightError:
    fits = (array >= np.float64(least)) & (array <= np.float64(most))
    position = tuple(int(i) for i in np.unravel_index(fits.argmin(), array.shape))
    value = float(array[position])
    if not np.isfinite(value):
        return WeightError(position, f"is {value}. Only finite numbers can be encoded.")
    return WeightError(
        position,
        f"is {value:.6g}, which overflows the scale of {fmt.name}. "
        f"It can store {least:.6g} to {most:.6g}.",
    )


def checked_importance(importance: Any, columns: int) -> Floats:
    """Importance with a mean of 1."""
    values = as_real(importance, "importance").astype(np.float64)
    if values.shape != (columns,):
        raise InputError(
            f"importance needs one value for each of the {columns} columns, "
            f"but its shape is {values.shape}."
        )
    if len(bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))):
        raise InputError(
            f"importance must be finite and not negative, but [{bad[0]}] is {values[bad[0]]}."
        )
    if not columns:
        return values.astype(np.float32)
    if not values.any():
        raise InputError("importance is all zero, so no weight would matter. Leave it out instead.")
    values /= values.max()
    return np.maximum(values / values.mean(), _LEAST_IMPORTANCE).astype(np.float32)
