"""Views of speed, timed on this machine when they are drawn."""

from kernelbook.show.speed.ladder_view import speed_ladder
from kernelbook.show.speed.roofline_view import roofline
from kernelbook.show.speed.tile_view import tile_sweep

__all__ = ["roofline", "speed_ladder", "tile_sweep"]
