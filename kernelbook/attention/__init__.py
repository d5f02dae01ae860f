"""Scaled dot-product attention: a reference, models of two production kernels, a fast kernel."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kernelbook.attention.dispatch import sdpa, trace

if TYPE_CHECKING:
    from kernelbook.attention.warp import WarpConfig

__all__ = ["WarpConfig", "sdpa", "trace"]


def __getattr__(name: str) -> Any:
    # Imported on first use, because it brings in the simulator.
    if name == "WarpConfig":
        return import_module(f"{__name__}.warp").WarpConfig
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
