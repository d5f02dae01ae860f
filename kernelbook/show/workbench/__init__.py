"""Views for choosing a format and for debugging a decoder."""

from kernelbook.show.workbench.diagnosis_view import diagnosis
from kernelbook.show.workbench.four_wide_view import four_wide
from kernelbook.show.workbench.shader_view import shader_rounding, shader_tiles
from kernelbook.show.workbench.trade_off_view import trade_offs

__all__ = ["diagnosis", "four_wide", "shader_rounding", "shader_tiles", "trade_offs"]
