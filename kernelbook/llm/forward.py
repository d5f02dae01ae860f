"""The forward pass. Every weight goes through `matmul`, and every score through `attend`."""

from collections.abc import Callable

import numpy as np

from kernelbook.core.arrays import Array, Floats
from kernelbook.llm.config import Config
from kernelbook.llm.pointwise import gated_silu, rms_norm, split_heads
from kernelbook.llm.weights import Weights

# Called as `kb.attention.sdpa` is: attend(q, k, v, causal="bottom_right").
Attention = Callable[..., Floats]


class Cache:
    """The keys and values of every token so far: [1, heads of K then of V, tokens, head_size]."""

    def __init__(self, config: Config) -> None:
        empty = np.empty((1, 2 * config.kv_heads, 0, config.head_size), np.float32)
        self._layers = [empty] * config.layers

    def __len__(self) -> int:
        return self._layers[-1].shape[2]

    def extend(self, layer: int, new: Floats) -> tuple[Floats, Floats]:
        """Append, and return all the keys and all the values, each in one piece of memory."""
        both = self._layers[layer] = np.concatenate((self._layers[layer], new), axis=2)
        kv_heads = both.shape[1] // 2
        return both[:, :kv_heads], both[:, kv_heads:]


def forward(
    config: Config, weights: Weights, attend: Attention, ids: Array, cache: Cache
) -> Floats:
    """[tokens, width] for the tokens that follow those in the cache; `weights.output` is next."""
    turns = rotations(config, len(cache), len(ids))
    x = weights.embedding.rows(ids)
    for number, layer in enumerate(weights.layers):
        qkv = layer.qkv(rms_norm(x, layer.attention_norm, config.epsilon))
        heads = split_heads(qkv, turns, rotated=config.heads + config.kv_heads)
        k, v = cache.extend(number, heads[:, config.heads :])
        # The queries are the newest tokens, so the last of them sees every key.
        mixed = attend(heads[:, : config.heads], k, v, causal="bottom_right")
        x += layer.attention_out(mixed.transpose(0, 2, 1, 3).reshape(len(ids), -1))
        x += layer.down(gated_silu(layer.gate_up(rms_norm(x, layer.mlp_norm, config.epsilon))))
    return rms_norm(x, weights.output_norm, config.epsilon)


def rotations(config: Config, first: int, count: int) -> Floats:
    """[tokens, cosine or sine, pairs]. Each pair of a head's numbers turns at its own rate."""
    rates = config.rope_base ** -(np.arange(0, config.head_size, 2) / config.head_size)
    angles = np.arange(first, first + count)[:, None] * rates
    return np.stack((np.cos(angles), np.sin(angles)), axis=1, dtype=np.float32)
