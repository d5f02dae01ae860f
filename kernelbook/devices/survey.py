"""Which backends work on this machine, and what each would run on."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from kernelbook.core.backends import BACKENDS, Backend, Kind
from kernelbook.core.errors import BackendError


@dataclass(frozen=True)
class BackendStatus:
    """`detail` says what would run the backend or, if it is absent, why and what to install."""

    name: str
    available: bool
    kind: Kind
    detail: str


class _Rows(list[BackendStatus]):
    """A list that a notebook shows with one row to a line."""

    def __repr__(self) -> str:
        return "[" + ",\n ".join(map(repr, self)) + "]"


def backends() -> list[BackendStatus]:
    """One row for each backend."""
    return _Rows(_survey(backend) for backend in BACKENDS.values())


def _survey(backend: Backend) -> BackendStatus:
    status = BackendStatus(backend.name, True, backend.kind, backend.summary)
    try:
        return _PROBES[backend.name](status) if backend.name in _PROBES else status
    except BackendError as error:
        return replace(status, available=False, detail=str(error))


def _probe_numba(status: BackendStatus) -> BackendStatus:
    try:
        from kernelbook.jit import cpu, threads
    except (ImportError, OSError) as error:
        raise BackendError(f"numba does not load ({error}). Run: pip install -U numba") from error
    count = threads.thread_count()
    using = f"{cpu.instruction_set()}, {count} thread{'s' * (count > 1)}"
    return replace(status, detail=f"{cpu.name()}, {using}")


# A backend that needs only NumPy has no probe. A probe fills in the row, or raises a BackendError
# that says what to install. One that loads a driver, which may crash, should use a child process.
_PROBES: dict[str, Callable[[BackendStatus], BackendStatus]] = {"numba": _probe_numba}
