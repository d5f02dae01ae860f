"""Views of whole model files."""

from kernelbook.show.files.map import model_map

__all__ = ["model_map"]
