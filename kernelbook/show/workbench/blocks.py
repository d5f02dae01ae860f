"""Choosing the block that a view of the shader decodes."""

from typing import Any

from kernelbook.quant import FORMATS, Format, get_format
from kernelbook.show.quant.block_choice import BlockRequest

MODEL_FOOTER = "Decoded by a NumPy model of the Vulkan shader."


def block_request(source: Any, format: str | Format | None, usual: str) -> BlockRequest:
    """`source` is whatever `kb.show.block` takes. A format may stand in its place."""
    if isinstance(source, Format) or (isinstance(source, str) and source.upper() in FORMATS):
        source, format = None, source
    if source is None and format is None:
        format = usual
    return BlockRequest(source, fmt=None if format is None else get_format(format))
