"""A Llama-style language model on the book's kernels. `forward.py` is the whole of its maths."""

from kernelbook.llm.loading import load, toy
from kernelbook.llm.model import LanguageModel
from kernelbook.llm.scoring import compare

__all__ = ["LanguageModel", "compare", "load", "toy"]
