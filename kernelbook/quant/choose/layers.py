"""Real weights with the real inputs that they are multiplied by. See assets/README.md."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from kernelbook.core.arrays import Floats
from kernelbook.core.names import match_name
from kernelbook.core.paths import ASSETS

SAMPLE_LAYERS = ("ffn_down", "attn_q")


class Layer(NamedTuple):
    weights: Floats
    activations: Floats


def sample_layer(name: str = "ffn_down") -> Layer:
    """64 rows of a matrix in layer 15 of SmolLM2-135M-Instruct, and its input for 512 tokens.

    Rows of `ffn_down` have 1,536 weights and rows of `attn_q` have 576. The two halves of the
    tokens come from different texts.
    """
    name = match_name(name, SAMPLE_LAYERS, "sample layer")
    with np.load(ASSETS / "smollm2_layer.npz") as archive:
        weights = archive[f"{name}_weights"].view(ml_dtypes.bfloat16)
        return Layer(weights.astype(np.float32), archive[f"{name}_activations"].astype(np.float32))
