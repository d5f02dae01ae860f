"""Finding out why a decoder is wrong, and why a right one need not match the CPU."""

from kernelbook.quant.debug.diagnosis import diagnose
from kernelbook.quant.debug.mistakes import decode_wrongly, known_mistakes
from kernelbook.quant.debug.report import Diagnosis
from kernelbook.quant.debug.revealing import vectors
from kernelbook.quant.debug.shader.config import ShaderConfig
from kernelbook.quant.debug.shader.multiply import shader_decode, shader_matmul

__all__ = [
    "Diagnosis",
    "ShaderConfig",
    "decode_wrongly",
    "diagnose",
    "known_mistakes",
    "shader_decode",
    "shader_matmul",
    "vectors",
]
