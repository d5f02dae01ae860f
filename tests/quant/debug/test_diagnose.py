"""The wrong decoders here are written out by hand, and share nothing with the catalogue."""

import hashlib

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelbook as kb
from kernelbook.quant import FORMATS, QuantTensor, diagnose
from kernelbook.quant.debug import decode_wrongly, known_mistakes, vectors
from tests.support import DATA, recording

FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


def half(blocks, byte):
    return blocks[:, byte : byte + 2].copy().view("<f2").astype(np.float32)


def nibbles(data, apart=16):
    groups = data.reshape(len(data), -1, 1, apart).astype(np.float32)
    return np.concatenate([groups % 16, groups // 16], axis=2).reshape(len(data), -1)


def flushed(d):
    return np.where(abs(d) < 2**-14, 0, d)


def q4_k(b, top=lambda s: s[:, :8] >> 6, apart=32, sign=-1):
    s = b[:, 4:16]
    high = np.hstack([s[:, 8:] & 15, s[:, 8:] >> 4]) | top(s) << 4
    sc, mn = (np.hstack([s[:, n : n + 4] & 63, high[:, n : n + 4]]).repeat(32, 1) for n in (0, 4))
    return half(b, 0) * sc * nibbles(b[:, 16:], apart) + sign * half(b, 2) * mn


def mxfp4(b, scale):
    return (FP4[nibbles(b[:, 1:]).astype(int)] * scale(b[:, :1].astype(int))).astype(np.float32)


def nvfp4(b, subnormal=lambda m: m / 512, apart=8):
    e, m = b[:, :4] >> 3 & 15, b[:, :4] & 7
    scale = np.where(e, (1 + m / 8) * 2.0**e / 128, subnormal(m)) * (b[:, :4] != 127)
    return FP4[nibbles(b[:, 4:], apart).astype(int)] * scale.repeat(16, 1)


def two_bits(data):
    return (data[:, :, None] >> np.arange(0, 8, 2) & 3).reshape(len(data), -1)


def tq1_0_by_division(b):
    runs = ((0, 32, 5), (32, 48, 5), (48, 52, 4))
    digits = [b[:, start:stop] // 3**k % 3 for start, stop, n in runs for k in range(n)]
    return (np.hstack(digits) - 1.0) * half(b, 52)


WRONG = [
    ("Q4_0", "neighbours_share_a_byte", lambda b: (nibbles(b[:, 2:], 1) - 8) * half(b, 0)),
    ("Q4_0", "subnormal_scale_flushed", lambda b: (nibbles(b[:, 2:]) - 8) * flushed(half(b, 0))),
    ("Q4_0", "scale_sign_dropped", lambda b: (nibbles(b[:, 2:]) - 8) * abs(half(b, 0))),
    ("Q4_0", "offset_left_out", lambda b: nibbles(b[:, 2:]) * half(b, 0)),
    ("Q4_0", "high_bits_first", lambda b: (np.roll(nibbles(b[:, 2:]), 16, 1) - 8) * half(b, 0)),
    ("Q4_1", "two_byte_header", lambda b: nibbles(b[:, 2:18]) * half(b, 0) + half(b, 2)),
    ("Q4_1", "minimum_has_wrong_sign", lambda b: nibbles(b[:, 4:]) * half(b, 0) - half(b, 2)),
    ("Q8_0", "signed_read_as_unsigned", lambda b: b[:, 2:] * half(b, 0)),
    ("Q4_K", "top_bits_dropped", lambda b: q4_k(b, top=lambda s: 0)),
    ("Q4_K", "top_bits_from_the_wrong_byte", lambda b: q4_k(b, top=lambda s: s[:, 4:] >> 6)),
    ("Q4_K", "wrong_pairing", lambda b: q4_k(b, apart=16)),
    ("Q4_K", "minimum_has_wrong_sign", lambda b: q4_k(b, sign=1)),
    ("TQ2_0", "neighbours_share_a_byte", lambda b: (two_bits(b[:, :64]) - 1) * half(b, 64)),
    ("TQ1_0", "digits_by_division", tq1_0_by_division),
    ("MXFP4", "e8m0_zero_is_zero", lambda b: mxfp4(b, lambda e: 2.0 ** (e - 127) * (e > 0))),
    ("MXFP4", "scale_not_halved", lambda b: mxfp4(b, lambda e: 2.0 ** (e - 126))),
    (
        "MXFP4",
        "e8m0_255_is_nan",
        lambda b: mxfp4(b, lambda e: np.where(e == 255, np.nan, 2.0 ** (e - 127))),
    ),
    ("NVFP4", "subnormal_scale_flushed", lambda b: nvfp4(b, subnormal=lambda m: 0)),
    ("NVFP4", "subnormal_scale_as_normal", lambda b: nvfp4(b, subnormal=lambda m: (8 + m) / 1024)),
    ("NVFP4", "wrong_pairing", lambda b: nvfp4(b, apart=16)),
]


@pytest.mark.parametrize(
    ("name", "mistake", "decoder"), WRONG, ids=[f"{n} {m}" for n, m, _ in WRONG]
)
def test_a_wrong_decoder_is_named(name, mistake, decoder):
    with np.errstate(over="ignore"):
        found = diagnose(name, decoder)
    assert (found.verdict, found.mistakes, found.correct) == ("mistake", (mistake,), False)


@pytest.mark.parametrize("name", FORMATS)
def test_ggml_is_exact_and_narrower_floats_are_only_rounding(name):
    data = recording("quants", f"{name}.npz")
    w, values = QuantTensor(data["random_bytes"][:24], name), data["random_values"][:24]
    assert diagnose(w, values).verdict == "exact"
    with np.errstate(over="ignore"):
        assert diagnose(w, values.astype(np.float16)).correct
    assert diagnose(w, values.astype(ml_dtypes.bfloat16)).correct
    assert diagnose(w, np.nextafter(values, values * 0)).verdict == "rounding"


@pytest.mark.parametrize("name", ["Q1_0", "Q5_1", "IQ1_M", "IQ3_XXS"])
def test_every_known_mistake_is_told_from_the_others_even_in_fp16(name):
    w = vectors(name).weights[:13]
    for mistake in known_mistakes(name):
        with np.errstate(over="ignore"):
            assert diagnose(w, decode_wrongly(w, mistake).astype(np.float16)).mistakes == (mistake,)


def test_the_first_code_byte_of_q4_0():
    w = QuantTensor(bytes([0, 0x3C, 0x21] + [0x88] * 15), "Q4_0")
    found = diagnose(w, [-7, -6] + [0] * 30)
    assert found.mistakes == ("neighbours_share_a_byte",)
    assert np.flatnonzero(found.by_position).tolist() == [1, 16]


def test_a_tensor_in_a_file_can_be_checked():
    data = recording("gguf", "q2_0.npz")
    n = data["types"].tolist().index("Q2_0")
    tensor = kb.load(DATA / "gguf" / "q2_0.gguf").tensors[data["names"][n]]
    assert diagnose(tensor, data[f"values_{n}"]).verdict == "exact"


def test_two_mistakes_at_once():
    found = diagnose("Q4_0", lambda b: nibbles(b[:, 2:], 1) * half(b, 0))
    assert found.mistakes == ("neighbours_share_a_byte", "offset_left_out")


def test_errors_are_grouped_by_field_and_position():
    found = diagnose("Q4_K", lambda b: q4_k(b, top=lambda s: 1))
    assert found.verdict == "unexplained"
    assert (found.by_field["sc"] > 0).tolist() == [False] * 4 + [True] * 4
    assert "By position: only weights 128–255 of a block." in found.clues
    assert {38, 39} <= set(found.suspect_bits)
    assert 37 not in found.suspect_bits


@pytest.mark.parametrize(
    ("spoil", "clue"),
    [
        (lambda v: v * 1.002, "1.002 times"),
        (lambda v: v[:, ::-1], "Place 0 holds weight 31"),
        (lambda v: v.T.copy(), "transposed"),
        (lambda v: v.byteswap(), "big-endian"),
        (lambda v: v * (np.arange(32) < 28), "ever written"),
        (lambda v: v * np.nan, "infinite or NaN"),
    ],
)
def test_an_unknown_mistake_gets_a_clue(spoil, clue):
    found = diagnose("Q4_0", spoil(vectors("Q4_0").weights.dequantize(backend="reference")))
    assert found.verdict == "unexplained"
    assert any(clue in each for each in found.clues)


@settings(max_examples=8)
@given(st.integers(0, 319), st.sampled_from([np.nan, np.inf, 1e3]), st.sampled_from(["f2", "f4"]))
def test_one_bad_value_never_passes(place, value, dtype):
    values = vectors("Q4_1").weights.dequantize(backend="reference").astype(dtype)
    values.flat[place] = value
    found = diagnose("Q4_1", values)
    assert not found.correct
    assert np.flatnonzero(found.wrong).tolist() == [place]


@pytest.mark.parametrize("name", FORMATS)
def test_the_vectors_exercise_every_bit_and_value(name):
    fmt, blocks = FORMATS[name], vectors(name).weights.blocks
    for field, values in fmt.unpack(blocks).items():
        if fmt.fields[field].kind != "f16":
            assert len(np.unique(values)) == 2 ** fmt.fields[field].width
    bits = np.unpackbits(blocks, axis=1)
    assert (bits.any(axis=0) & ~bits.all(axis=0)).mean() > 0.95


def test_bad_arguments_are_named():
    with pytest.raises(kb.KernelbookError, match="first argument"):
        diagnose(np.zeros(320), "Q4_0")
    with pytest.raises(kb.KernelbookError, match="no blocks"):
        diagnose(QuantTensor(b"", "Q4_0"), [])
    with pytest.raises(kb.KernelbookError, match="--first 1"):
        diagnose("Q4_0", np.zeros(32))


def test_the_vectors_never_change():
    # People keep the files, and `kernelbook diagnose` makes the same blocks afresh.
    blocks = b"".join(vectors(name).weights.data.tobytes() for name in sorted(FORMATS))
    assert hashlib.sha256(blocks).hexdigest().startswith("49b18843aee66864")
