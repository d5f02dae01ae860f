"""Turning weights into blocks: `nearest` follows ggml's rules, and `search` minimises error."""

from kernelbook.quant.encode.dispatch import quantize

__all__ = ["quantize"]
