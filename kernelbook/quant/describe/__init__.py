"""The language in which a block format is described: where its bits are, and what they mean."""

from kernelbook.quant.describe.expression import Table, Value, float_from_bits, parity, select
from kernelbook.quant.describe.fields import Field, Position, Span
from kernelbook.quant.describe.format import Format

__all__ = [
    "Field",
    "Format",
    "Position",
    "Span",
    "Table",
    "Value",
    "float_from_bits",
    "parity",
    "select",
]
