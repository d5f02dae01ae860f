"""Scaled dot-product attention: a reference, models of two production kernels, a fast kernel."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kernelbook.attention.dispatch import sdpa, trace
from kernelbook.attention.examples import example
from kernelbook.attention.online import online_softmax
from kernelbook.attention.tiled.config import TiledConfig
from kernelbook.attention.tiled.dropout import Dropout
from kernelbook.attention.tiled.quantized import KVQuant

if TYPE_CHECKING:
    from kernelbook.attention.warp import WarpConfig

__all__ = [
    "Dropout",
    "KVQuant",
    "TiledConfig",
    "WarpConfig",
    "example",
    "online_softmax",
    "sdpa",
    "trace",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, because it brings in the simulator.
    if name == "WarpConfig":
        return import_module(f"{__name__}.warp").WarpConfig
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
