"""Small, repeatable inputs for pictures and lessons."""

import numpy as np

from kernelbook.core.arrays import Array
from kernelbook.delta.problem import Head


def unit_vectors(count: int, d: int, *, seed: int = 0) -> Array:
    """Random directions. Asking for more leaves the first ones as they were."""
    vectors = np.random.default_rng(seed).standard_normal((count, d))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def log_gates(tokens: int, d: int, strength: float, *, per_channel: bool) -> Array:
    """-strength for every token; per channel, from 0 for the first to twice that for the last."""
    return np.tile(-strength * (np.linspace(0, 2, d) if per_channel else np.ones(1)), (tokens, 1))


def example(
    *,
    tokens: int = 4,
    d: int = 4,
    per_channel: bool = False,
    strength: float = 0.2,
    beta: float = 1.0,
) -> Head:
    """One head. Token 2 has token 0's key again, and each query is the key just before it."""
    k = unit_vectors(tokens, d, seed=3)
    k[2:3] = k[:1]
    q = k[np.maximum(np.arange(tokens) - 1, 0)]
    v = np.random.default_rng(1).choice([-3, -2, -1, 1, 2, 3], (tokens, d))
    g = log_gates(tokens, d, strength, per_channel=per_channel)
    state = np.random.default_rng(2).integers(-9, 10, (d, d)) / 10
    return Head._make(np.asarray(x, np.float32) for x in (q, k, v, g, np.full(tokens, beta), state))
