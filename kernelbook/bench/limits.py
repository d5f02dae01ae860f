"""What this machine can do at best."""

from collections.abc import Iterator

from kernelbook.bench.suite import Result, Row, Settings, Spread, Suite
from kernelbook.jit import limits

_PROBES = {
    "read from memory": limits.reading,
    "write to memory": limits.writing,
    "float32 multiply-add (FMA)": limits.multiplying_floats,
    "int8 dot product": limits.multiplying_bytes,
}


def _measure(name: str, settings: Settings) -> Iterator[Result]:
    probe = _PROBES[name]()
    for threads in settings.each_thread_count():
        rates = probe.amount / settings.time([probe.run]) / 1e9
        yield Result(name, threads, figure=Spread.of(rates), unit=probe.unit)


SUITE = Suite("This machine's limits", [Row(name, _measure, quick=True) for name in _PROBES])
