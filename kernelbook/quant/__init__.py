"""Block formats: describe, decode, encode and multiply."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kernelbook.quant.describe import (
    Field,
    Format,
    Position,
    Span,
    Table,
    float_from_bits,
    parity,
    select,
)
from kernelbook.quant.formats import FORMATS, get_format
from kernelbook.quant.tensor import QuantTensor

if TYPE_CHECKING:
    from kernelbook.quant.choose import compare
    from kernelbook.quant.debug import diagnose
    from kernelbook.quant.encode import quantize
    from kernelbook.quant.multiply import matmul

__all__ = [
    "FORMATS",
    "Field",
    "Format",
    "Position",
    "QuantTensor",
    "Span",
    "Table",
    "compare",
    "diagnose",
    "float_from_bits",
    "get_format",
    "matmul",
    "parity",
    "quantize",
    "select",
]

_LAZY_HOMES = {"compare": "choose", "diagnose": "debug", "matmul": "multiply", "quantize": "encode"}


def __getattr__(name: str) -> Any:
    # These need numba, which is slow to import.
    if name in _LAZY_HOMES:
        globals()[name] = getattr(import_module(f"{__name__}.{_LAZY_HOMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
