"""The view of the encoder at work."""

from kernelbook.show.encode.encoding_view import encoding

__all__ = ["encoding"]
