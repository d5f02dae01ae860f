"""Reading model files lazily (GGUF, safetensors, .npy), and writing GGUF."""

from kernelbook.files.gguf_writer import write_gguf
from kernelbook.files.loading import load
from kernelbook.files.model import Model
from kernelbook.files.tensor import Tensor

__all__ = ["Model", "Tensor", "load", "write_gguf"]
