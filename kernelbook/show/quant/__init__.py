"""Views of floats, quantised blocks and codebooks."""

from kernelbook.show.quant.block_explorer import block
from kernelbook.show.quant.codebook_view import codebook
from kernelbook.show.quant.float_explorer import floats

__all__ = ["block", "codebook", "floats"]
