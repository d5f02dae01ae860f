import numpy as np
import pytest

import kernelbook as kb
from kernelbook.quant import (
    FORMATS,
    Field,
    Format,
    Position,
    Span,
    Table,
    float_from_bits,
    quantize,
)

X = np.random.default_rng(0).normal(0, 0.02, (16, 256)).astype(np.float32)
UNEVEN = np.array(
    [-1, -0.7, -0.52, -0.39, -0.28, -0.18, -0.09, 0, 0.08, 0.16, 0.25, 0.34, 0.44, 0.56, 0.72, 1]
)
LEVELS = Table("levels", UNEVEN)
SHUFFLED = Table("shuffled", np.random.default_rng(0).permutation(UNEVEN))
FALLING = Table("falling", UNEVEN[::-1])


def described(weight, *more, kind="f16", size=64, code_bits=4):
    scale_bits = 32 if kind == "f32" else 16
    extra = sum(f.at(0).width * size // f.shared_by for f in more if isinstance(f, Field))
    first = (scale_bits + extra) // 8
    return Format(
        "MINE",
        block_size=size,
        layout={"scales": first, "codes": size * code_bits // 8},
        fields=[
            Field("d", "scale", lambda _: Span(0, 0, scale_bits), shared_by=size, kind=kind),
            Field("q", "code", lambda i: Span(first, code_bits * i, code_bits)),
            *more,
        ],
        weight=weight,
    )


def error(x, fmt):
    return np.linalg.norm(quantize(x, fmt).dequantize(backend="reference") - x)


def error_with_the_largest_as_scale(x):
    blocks = x.reshape(-1, 64, 1)
    return np.linalg.norm(np.abs(blocks - np.abs(blocks).max(1, keepdims=True) * UNEVEN).min(2))


@pytest.mark.parametrize(
    "fmt",
    [
        described(lambda d, q: d * LEVELS[q], kind="f32"),
        described(lambda d, q: LEVELS[q] * d / 127),
        described(lambda d, q: -d * SHUFFLED[q]),
        described(lambda d, q: float_from_bits((d & 0x7FFF) << 16) * LEVELS[q], kind="uint"),
        described(
            lambda d, s, q: d * (s + 1) * FALLING[q],
            Field("s", "sub_scale", lambda n: Span(2, 4 * n, 4), shared_by=16),
        ),
        described(
            lambda d, m, q: d * LEVELS[q] - m,
            Field("m", "minimum", lambda _: Span(2, 0, 16), shared_by=64, kind="f16"),
        ),
    ],
    ids=["f32", "divided", "shuffled", "bf16", "two-level", "minimum"],
)
def test_a_scale_times_levels_beats_the_plain_rule(fmt):
    assert error(X, fmt) < 0.97 * error_with_the_largest_as_scale(X)
    assert error(np.zeros(64), fmt) == 0


def test_a_float32_scale_reaches_any_size():
    fmt = described(lambda d, q: d * LEVELS[q], kind="f32")
    plain = quantize(X, fmt).dequantize(backend="reference")
    for size in (2.0**-100, 2.0**120):
        np.testing.assert_array_equal(
            quantize(X * size, fmt).dequantize(backend="reference"), plain * size
        )


def test_a_copy_of_a_built_in_format_encodes_like_it():
    twin = described(lambda d, q: (q - 8) * d, size=32)
    assert error(X, twin) == error(X, FORMATS["Q4_0"])


def test_odd_sizes():
    fmt = described(lambda d, q: (q - 3.5) * d, size=24, code_bits=3)
    assert error(X[:, :240], fmt) < 0.19 * np.linalg.norm(X[:, :240])


@pytest.mark.parametrize(
    ("fmt", "reason"),
    [
        (described(lambda d, q: d * d * LEVELS[q]), "computes something else"),
        (described(lambda d, q: d + LEVELS[q]), "computes something else"),
        (
            described(lambda d, q, j: d * q * j, Position("j", lambda i: 1 + i // 63)),
            "something else",
        ),
        (described(lambda d, q: d * (q - q)), "at least two levels"),
        (described(lambda d, q: d / q), "all finite"),
        (described(lambda d, q: d * q, code_bits=12), "more than 8 bits"),
        (
            described(
                lambda d, s, q: d * q * (1 - 2 * s), Field("s", "sign", lambda i: Span(2, i, 1))
            ),
            "exactly one integer code",
        ),
    ],
)
def test_any_other_format_is_refused(fmt, reason):
    with pytest.raises(kb.KernelbookError, match=f"MINE has no encoder, because .*{reason}"):
        quantize(X, fmt)
