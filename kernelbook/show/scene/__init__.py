"""A picture as plain data: panels, the frames that they appear in, and links between cells."""

from kernelbook.show.scene.bits import Bits
from kernelbook.show.scene.cells import Box, Cells
from kernelbook.show.scene.curve import Curve, Series
from kernelbook.show.scene.marks import Panel
from kernelbook.show.scene.scene import Frame, Link, Scene
from kernelbook.show.scene.text import Source, Text

__all__ = [
    "Bits",
    "Box",
    "Cells",
    "Curve",
    "Frame",
    "Link",
    "Panel",
    "Scene",
    "Series",
    "Source",
    "Text",
]
