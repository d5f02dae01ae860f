"""`matmul`: check the operands, then hand them to a backend."""

from importlib import import_module
from typing import Any

import numpy as np

from kernelbook.core.arrays import Array, Floats, as_float32, as_real
from kernelbook.core.backends import choose_backend
from kernelbook.core.errors import InputError
from kernelbook.core.names import match_name
from kernelbook.core.stored import as_stored
from kernelbook.quant.multiply import fast, reference
from kernelbook.quant.multiply.floats import WIDENERS
from kernelbook.quant.tensor import QuantTensor

ACTIVATIONS = ("float32", "int8")
_BACKENDS = {"numba": fast.matmul, "reference": reference.matmul}
# Modules with a `matmul` like theirs, imported only when they are chosen.
_DEVICE_MODULES = {
    "cuda": "kernelbook.quant.kernels.cuda",
    "cuda-sim": "kernelbook.quant.kernels.cuda_sim",
    "webgpu": "kernelbook.quant.kernels.webgpu",
}


def matmul(x: Any, w: Any, *, activations: str = "float32", backend: str = "numba") -> Floats:
    """`x @ w.T` for x of shape [..., K] and w of shape [N, K], without expanding w in memory.

    `w` is a QuantTensor of any format, or an array of float32, float16 or bfloat16.
    With `activations="int8"`, each 32 values of x are first rounded to 255 levels. That adds an
    error of about 0.5%, and lets the CPU use its integer dot instructions.
    """
    # A model calls this hundreds of times a token, so the usual spellings skip the look-up.
    if not (type(backend) is str and backend in _BACKENDS):
        backend = choose_backend(backend, "matmul")
    if not (type(activations) is str and activations in ACTIVATIONS):
        activations = match_name(activations, ACTIVATIONS, "type of activations")
    x, w = _activations(x), _weights(w)
    shape, leading = w.shape, x.shape[:-1]
    if len(shape) != 2 or x.shape[-1:] != shape[1:]:
        raise InputError(
            f"matmul computes x @ w.T, so it needs x [..., K] and w [N, K], "
            f"but x has shape {x.shape} and w has shape {shape}."
        )
    if x.size == 0 or shape[0] == 0:
        return np.zeros((*leading, shape[0]), np.float32)
    rows = x if x.ndim == 2 else x.reshape(-1, shape[1])
    out = np.zeros((len(rows), shape[0]), np.float32)
    multiply = _BACKENDS.get(backend) or import_module(_DEVICE_MODULES[backend]).matmul
    multiply(rows, w, out, activations == "int8")
    return out if x.ndim == 2 else out.reshape(*leading, shape[0])


def _activations(x: Any) -> Floats:
    if type(x) is np.ndarray and x.dtype == np.float32 and x.flags.carray:
        return x
    return as_float32(x, "x")


def _weights(w: Any) -> QuantTensor | Array:
    if type(w) is QuantTensor or isinstance(w := as_stored(w), QuantTensor):
        return w
    w = as_real(w, "w")
    if w.dtype == np.uint8:
        raise InputError(
            "w is uint8. If these are stored blocks, name their format: "
            "kb.quant.QuantTensor(w, 'Q4_0'). If they are the weights, convert them to float32."
        )
    readable = w.dtype.isnative and w.dtype.type.__name__ in WIDENERS
    return np.ascontiguousarray(w, w.dtype if readable else np.float32)
