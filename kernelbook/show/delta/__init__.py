"""Views of the gated delta rule."""

from kernelbook.show.delta.chunks import delta_chunks
from kernelbook.show.delta.hvx import delta_hvx
from kernelbook.show.delta.memory import delta_memory
from kernelbook.show.delta.steps import delta_steps

__all__ = ["delta_chunks", "delta_hvx", "delta_memory", "delta_steps"]
