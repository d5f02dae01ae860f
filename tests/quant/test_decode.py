import gguf
import numpy as np
import pytest

import kernelbook as kb
from kernelbook.core.backends import backends_for
from kernelbook.core.compare import bit_mismatches
from kernelbook.quant import FORMATS, QuantTensor, fast
from tests.support import DATA, assert_same_bits, recording

every_backend = pytest.mark.parametrize("backend", backends_for("dequantize"))
every_format = pytest.mark.parametrize("name", FORMATS)


def decode(data, name, backend):
    return QuantTensor(np.array(data, np.uint8), name).dequantize(backend=backend)


def test_there_is_a_format_for_each_recording():
    assert sorted(FORMATS) == sorted(path.stem for path in (DATA / "quants").glob("*.npz"))
    assert len(FORMATS) == 25


@every_format
@every_backend
def test_matches_ggml_bit_for_bit(name, backend):
    data, fmt = recording("quants", f"{name}.npz"), FORMATS[name]
    for fact in ("type_id", "block_size", "block_bytes"):
        assert getattr(fmt, fact) == data[fact]
    for key in (key for key in data if "_bytes" in key and key != "block_bytes"):
        assert_same_bits(decode(data[key], name, backend), data[key.replace("bytes", "values")])


@every_format
@every_backend
def test_matches_gguf_on_random_bytes(name, backend):
    if name in ("Q1_0", "Q2_0") or not hasattr(gguf.quants, name):
        pytest.skip(f"gguf has no decoder for {name}")
    fmt = FORMATS[name]
    data = np.random.default_rng(fmt.type_id).integers(0, 256, (8, 5 * fmt.block_bytes), np.uint8)
    with np.errstate(all="ignore"):
        expected = gguf.quants.dequantize(data, gguf.GGMLQuantizationType[name])
    assert np.isfinite(expected).mean() > 0.5
    assert not bit_mismatches(decode(data, name, backend), expected).any()


@every_backend
def test_traps_that_other_decoders_fell_into(backend):
    one, smallest_negative = [0x00, 0x3C], [0x01, 0x80]
    q4_0 = decode([*one, 0x21, *[0x88] * 15], "Q4_0", backend)
    assert (q4_0[0], q4_0[1], q4_0[16]) == (-7, 0, -6)
    assert decode([*one, *one, 0x05, *[0] * 15], "Q4_1", backend)[0] == 6
    assert decode([*smallest_negative, *[0x09] * 16], "Q4_0", backend)[0] == -(2.0**-24)
    scale_4_is_16 = [*one, 0, 0, 0x40, *[0] * 11, *[0x11] * 128]
    assert decode(scale_4_is_16, "Q4_K", backend)[::32].tolist() == [0, 0, 0, 0, 16, 0, 0, 0]
    assert decode([0, *[0x22] * 16], "MXFP4", backend)[0] == 2.0**-127
    assert decode([255, *[0x11] * 16], "MXFP4", backend)[0] == 2.0**127
    assert decode([1, 0, 0, 0, *[0x22] * 32], "NVFP4", backend)[0] == 2.0**-9


@pytest.mark.parametrize("offset", [0, 1, 4])
def test_large_outputs_stream_at_any_alignment(offset, monkeypatch):
    monkeypatch.setattr(fast, "_STREAM_FROM_BYTES", 0)
    data = recording("quants", "Q4_K.npz")
    weights = QuantTensor(np.tile(data["x_bytes"], (64, 1)), "Q4_K")
    expected = np.tile(data["x_values"], (64, 1))
    out = np.empty(expected.size + offset, np.float32)[offset:].reshape(expected.shape)
    assert weights.dequantize(out=out) is out
    assert_same_bits(out, expected)


@every_backend
def test_empty_and_many_dimensional_tensors(backend):
    data = recording("quants", "Q8_0.npz")
    got = decode(data["x_bytes"].reshape(3, 7, -1), "q8_0", backend.upper())
    assert_same_bits(got, data["x_values"].reshape(3, 7, -1))
    assert decode(np.zeros((0, 34)), "Q8_0", backend).shape == (0, 32)
    assert decode(np.zeros((3, 0)), "Q8_0", backend).shape == (3, 0)


def test_a_backend_for_another_operation_is_refused():
    with pytest.raises(kb.KernelbookError, match=r"hvx backend has no dequantize.*numba"):
        decode([0] * 18, "Q4_0", "hvx")
