"""Views of the IME matrix multiply: its packed operands, its instruction and its walk."""

from kernelbook.show.ime.packing import ime_packing
from kernelbook.show.ime.tiles import ime_tiles
from kernelbook.show.ime.vmadot import ime_vmadot
from kernelbook.show.ime.zero_point import ime_zero_point

__all__ = ["ime_packing", "ime_tiles", "ime_vmadot", "ime_zero_point"]
