"""Views of floats, quantised blocks and codebooks."""

from kernelbook.show.quant.block_explorer import block
from kernelbook.show.quant.codebook_view import codebook
from kernelbook.show.quant.float_explorer import floats
from kernelbook.show.quant.levels_view import levels
from kernelbook.show.quant.rounding_view import rounding

__all__ = ["block", "codebook", "floats", "levels", "rounding"]
