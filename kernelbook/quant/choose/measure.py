"""Encoding a tensor in each format, and measuring what is lost."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from kernelbook.core.arrays import Array, Floats
from kernelbook.core.compare import relative_rms
from kernelbook.core.errors import InputError
from kernelbook.quant.choose.comparison import Comparison, Row
from kernelbook.quant.choose.inputs import Sample, Usage, sample_rows, split_usage
from kernelbook.quant.describe import Format
from kernelbook.quant.encode import quantize
from kernelbook.quant.formats import FORMATS, get_format


def compare(
    weights: Any,
    activations: Any = None,
    *,
    formats: Iterable[str | Format] | None = None,
    importance: Any = None,
    max_rows: int | None = None,
) -> Comparison:
    """Measure each format's true size and its error on `weights`, [..., columns].

    With `activations`, [tokens, columns], it also measures the error of `activations @ weights.T`.
    Their first half then gives the encoder its importance and the second half is the test, unless
    `importance` is given: one value a column, or False for none. `formats` may include your own.
    A large tensor is sampled, to `max_rows` rows or about 260,000 weights.
    """
    sample = sample_rows(weights, max_rows)
    usage = split_usage(sample, activations, importance)
    truth = None if usage.tokens is None else _output(usage.tokens, sample.values)
    if not (sample.values if truth is None else truth).any():
        raise InputError("The weights or their outputs are all zero, so errors have no scale.")
    rows, skipped, columns = [], {}, sample.shape[-1]
    for fmt in _distinct(FORMATS.values() if formats is None else formats):
        if columns % fmt.block_size:
            skipped[fmt.name] = f"Blocks of {fmt.block_size} do not divide rows of {columns}."
            continue
        try:
            rows.append(_measure(fmt, sample, usage, truth))
        except InputError as error:  # no encoder, or weights beyond the format's reach
            skipped[fmt.name] = str(error)
    if not rows:
        reasons = " ".join(list(dict.fromkeys(skipped.values()))[:4])
        raise InputError(f"No format can be compared. {reasons or 'The list of formats is empty.'}")
    notes = sample.notes + usage.notes
    return Comparison(_ranked(rows), skipped, notes, len(sample.picked), sample.rows_in_tensor)


def _distinct(formats: Iterable[str | Format]) -> list[Format]:
    by_name: dict[str, Format] = {}
    for fmt in map(get_format, [formats] if isinstance(formats, str | Format) else formats):
        if by_name.setdefault(fmt.name.casefold(), fmt) is not fmt:
            raise InputError(f"Two different formats are named {fmt.name!r}. Rename one.")
    return list(by_name.values())


def _output(tokens: Floats, weights: Floats) -> Array:
    return tokens.astype(np.float64) @ weights.astype(np.float64).T


def _measure(fmt: Format, sample: Sample, usage: Usage, truth: Array | None) -> Row:
    decoded = np.empty_like(sample.values)
    importances = [None] if usage.importance is None else list(usage.importance)
    matrix_of_row = sample.picked // (sample.rows_in_tensor // len(importances))
    for matrix in np.unique(matrix_of_row):
        own = matrix_of_row == matrix
        encoded = quantize(sample.values[own], fmt, importance=importances[matrix])
        # NumPy is quick enough for a sample, and has no decoder to compile for each format.
        decoded[own] = encoded.dequantize(backend="reference")
    row = Row(
        fmt.name,
        fmt.bits_per_weight,
        sample.rows_in_tensor * sample.shape[-1] // fmt.block_size * fmt.block_bytes,
        relative_rms(decoded, sample.values),
    )
    if usage.tokens is None or truth is None:
        return row
    return replace(row, output_error=relative_rms(_output(usage.tokens, decoded), truth))


def _ranked(rows: list[Row]) -> tuple[Row, ...]:
    def cost(row: Row) -> tuple[float, float]:
        return row.bits_per_weight, row.error

    def is_beaten(row: Row) -> bool:
        return any(cost(other) < cost(row) and other.error <= row.error for other in rows)

    return tuple(replace(row, best=not is_beaten(row)) for row in sorted(rows, key=cost))
