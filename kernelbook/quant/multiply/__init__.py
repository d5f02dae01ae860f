"""Multiplying by weights as they are stored."""

from kernelbook.quant.multiply.dispatch import matmul

__all__ = ["matmul"]
