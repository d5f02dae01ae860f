"""The 25 block formats of llama.cpp, each described once.

The order of operations in each function is ggml's, so that results agree bit for bit.
"""

from collections.abc import Mapping
from types import MappingProxyType

from kernelbook.core.names import match_name
from kernelbook.quant.describe import Format
from kernelbook.quant.formats import codebooks, k_quants, levels, simple, ternary


class _Formats(dict[str, Format]):
    def __missing__(self, name: str) -> Format:
        return self[match_name(name, self, "format")]


FORMATS: Mapping[str, Format] = MappingProxyType(
    _Formats(
        (value.name, value)
        for family in (simple, ternary, k_quants, codebooks, levels)
        for value in vars(family).values()
        if isinstance(value, Format)
    )
)


def get_format(name: str | Format) -> Format:
    """The format with this name, in any case. A `Format` is returned as it is."""
    return name if isinstance(name, Format) else FORMATS[str(name)]
