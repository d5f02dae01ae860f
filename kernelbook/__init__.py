"""A course and workbench on the kernels that run language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kernelbook.core.errors import KernelbookError

if TYPE_CHECKING:
    from kernelbook import attention, delta, devices, exercises, ime, llm, quant, show
    from kernelbook.devices.survey import backends
    from kernelbook.files import load
    from kernelbook.files.samples import sample
    from kernelbook.jit.threads import set_threads

__version__ = "0.1.0"
__all__ = [
    "KernelbookError",
    "attention",
    "backends",
    "delta",
    "devices",
    "exercises",
    "ime",
    "llm",
    "load",
    "quant",
    "sample",
    "set_threads",
    "show",
]

_FUNCTION_HOMES = {
    "backends": "devices.survey",
    "load": "files",
    "sample": "files.samples",
    "set_threads": "jit.threads",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `import kernelbook` loads neither NumPy nor numba.
    if name in _FUNCTION_HOMES:
        return getattr(import_module(f"{__name__}.{_FUNCTION_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
