"""What `hvx_delta.c` becomes on a Hexagon DSP."""

from kernelbook.core.errors import InputError
from kernelbook.devices.hexagon import compile_for_hexagon, function_in
from kernelbook.devices.launching import read_source


def hexagon_assembly(function: str | None = None, *, source: str | None = None) -> str:
    """The `hvx-host` kernel as Hexagon assembly: all of it, or one function. It is never run.

    `function` is "decay_and_predict", "write_and_read", "sum_lanes" or "delta_head". Each line is
    a packet, whose instructions start together. The listing is stored, so it needs no compiler;
    `source`, an edit of the kernel's C, is compiled in its place by clang.
    """
    if source is None:
        assembly = read_source(__package__, "hvx_delta.lst")
    elif isinstance(source, str):
        assembly = compile_for_hexagon(source)
    else:
        raise InputError(f"source must be the kernel's text, not a {type(source).__name__}.")
    return assembly if function is None else function_in(assembly, function)
