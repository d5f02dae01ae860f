import pickle

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.core.compare import relative_rms
from kernelbook.quant import FORMATS, QuantTensor
from tests.support import assert_same_bits, recording


def test_a_formats_name_takes_any_case():
    assert FORMATS["q4_k"] is kb.quant.get_format("Q4_k") is FORMATS["Q4_K"]


def test_nothing_can_change_a_tensor():
    data = recording("quants", "Q4_0.npz")["x_bytes"]
    tensor = QuantTensor(data, "Q4_0")
    before = tensor.dequantize()
    data[:] = 0
    assert_same_bits(tensor.dequantize(), before)
    with pytest.raises(ValueError, match="WRITEABLE"):
        tensor.data.flags.writeable = True
    with pytest.raises(AttributeError):
        tensor.data = data


def test_rows_strides_and_pickles_keep_their_values():
    data = recording("quants", "Q5_K.npz")
    tensor = QuantTensor(np.asfortranarray(data["x_bytes"]), "Q5_K")
    assert (len(tensor), tensor.shape) == (21, (21, 512))
    for rows in (3, slice(1, None, 5), [4, 2], np.arange(21) > 17):
        assert_same_bits(np.asarray(tensor[rows]), data["x_values"][rows])
    assert_same_bits(pickle.loads(pickle.dumps(tensor)).dequantize(), data["x_values"])


@pytest.mark.parametrize("name", FORMATS)
def test_an_explanation_ends_in_the_weight_that_ggml_gives(name):
    data = recording("quants", f"{name}.npz")
    tensor = QuantTensor(data["x_bytes"], name)
    for index in ((0, 137), (5, -1)):
        told = tensor.explain(index)
        assert told.value == told.arithmetic[-1].value == data["x_values"][index]
        assert set(tensor.format.bits_of(told.weight)) <= {b for f in told.fields for b in f.bits}


def test_an_explanation_reads_as_worked_arithmetic():
    block = bytes([0x00, 0xB8, 0x21, *[0] * 15])
    assert str(QuantTensor(block, "Q4_0").explain(16)).splitlines()[1:] == [
        "  d = bytes 0–1 = fp16 0xb800 = −0.5",
        "  q = byte 2 bits 4–7 = 0b0010 = 2",
        "  level = q − 8 = 2 − 8 = −6",
        "  weight = level × d = −6 × (−0.5) = 3",
    ]


TENSOR = QuantTensor(np.zeros((2, 18), np.uint8), "Q4_0")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: QuantTensor(np.zeros(19, np.uint8), "Q4_0"), "18-byte blocks"),
        (lambda: QuantTensor(np.zeros(18), "Q4_0"), "uint8"),
        (lambda: QuantTensor(np.zeros(18, np.uint8), "Q4_K_M"), "Did you mean 'Q4_K'"),
        (lambda: TENSOR.dequantize(out=np.empty((2, 31), np.float32)), r"float32 \(2, 32\)"),
        (lambda: TENSOR.dequantize(out=np.empty((2, 32))), "not float64"),
        (lambda: TENSOR.dequantize(out=np.empty((2, 64), np.float32)[:, ::2]), "contiguous"),
        (
            lambda: TENSOR.dequantize(out=np.frombuffer(bytes(256), np.float32).reshape(2, 32)),
            "writable",
        ),
        (lambda: TENSOR.explain((2, 0)), "out of range"),
        (lambda: TENSOR.explain(3), "needs 2 indices"),
        (lambda: TENSOR[0, :18], "dequantize first"),
        (lambda: TENSOR[..., :18], "dequantize first"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(kb.KernelbookError, match=message):
        call()


@pytest.mark.parametrize("name", FORMATS)
def test_the_sample_in_each_format_is_of_the_same_weights(name):
    assert relative_rms(kb.sample(name).dequantize(), kb.sample()) < 0.85
