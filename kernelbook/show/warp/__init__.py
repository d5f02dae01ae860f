"""Views of CUDA kernels in the warp simulator: our attention kernel, and a reader's own."""

from kernelbook.show.warp.kernel import kernel_steps
from kernelbook.show.warp.layout import warp_layout
from kernelbook.show.warp.steps import warp_steps

__all__ = ["kernel_steps", "warp_layout", "warp_steps"]
