import numpy as np
import pytest
from gguf.quants import Q4_K
from hypothesis import given
from hypothesis import strategies as st

import kernelbook as kb
from kernelbook.files.samples import SAMPLE_FILE
from kernelbook.ime import PackedActivations, PackedWeights, pack_activations, pack_weights
from kernelbook.quant import QuantTensor, get_format
from tests.ime.cases import RECORDINGS, activations, gguf_values, real_weights, recorded
from tests.support import assert_close


@pytest.mark.parametrize("name", RECORDINGS)
def test_both_operands_match_the_real_packers(name):
    case, w = recorded(name)
    a, b = pack_activations(case["a"]), pack_weights(w)
    np.testing.assert_array_equal(a.data, case["a_packed"], strict=True)
    np.testing.assert_array_equal(b.data, case["b_packed"], strict=True)
    assert (a.shape, b.shape) == (case["a"].shape, w.shape)


@given(m=st.integers(1, 9), k=st.integers(1, 100), data=st.data())
def test_an_activation_is_where_locate_says(m, k, data):
    a = activations(m, k)
    row, column = data.draw(st.integers(0, m - 1)), data.draw(st.integers(0, k - 1))
    packed = pack_activations(a)
    place = packed.locate(row, column)
    scale = packed.data[place.scale].view("<f4")[0]
    value = scale * packed.data.view(np.int8)[place.code]
    assert value == packed.dequantize()[row, column]
    assert abs(value - a[row, column]) <= 0.5001 * scale


@pytest.mark.parametrize("name", ["Q4_0", "Q4_1", "Q4_K"])
@given(row=st.integers(0, 20), k=st.integers(0, 511))
def test_a_weight_is_where_locate_says(name, row, k):
    packed = pack_weights(real_weights(name, 21, 512))
    place = packed.locate(row, k)
    code = int(packed.data[place.code]) >> 4 * place.high_nibble & 15
    zero_point = 8 if place.zero_point is None else int(packed.data[place.zero_point])
    scale = np.float32(packed.data[place.scale].view("<f2")[0])
    assert scale * (code - zero_point) == packed.dequantize()[row, k]


def test_a_tensor_of_a_file_packs_as_it_is_stored():
    packed = pack_weights(kb.load(SAMPLE_FILE).tensors["ffn_down/Q4_K"])
    np.testing.assert_array_equal(packed.data, pack_weights(kb.sample("Q4_K")).data)


def test_q4_0_keeps_its_values():
    w = real_weights("Q4_0", 21, 96)
    assert_close(pack_weights(w).dequantize(), gguf_values(w))


def test_q4_k_packs_as_its_sub_blocks_would_in_q4_1():
    w = real_weights("Q4_K", 16, 512)
    sc, mn = Q4_K.get_scale_min(w.blocks[:, 4:16])
    d, dmin = w.blocks[:, :4].copy().view("<f2").astype(np.float32).T[..., None]
    pairs = w.blocks[:, 16:].reshape(-1, 4, 1, 32)
    codes = np.concatenate([pairs & 15, pairs >> 4], axis=2).reshape(-1, 32)
    header = np.stack([d * sc, -dmin * mn], axis=-1).astype("<f2").reshape(-1, 2).view(np.uint8)
    q4_1 = np.hstack([header, codes[:, :16] | codes[:, 16:] << 4]).reshape(16, -1)
    np.testing.assert_array_equal(
        pack_weights(w).data, pack_weights(QuantTensor(q4_1, "Q4_1")).data
    )


@pytest.mark.parametrize("name", ["Q4_1", "Q4_K"])
def test_a_zero_point_moves_a_real_block_by_at_most_half_a_step(name):
    w = real_weights(name, 16, 512)
    packed = pack_weights(w)
    moved = np.abs(packed.dequantize() - gguf_values(w)).reshape(16, -1, 32).max(axis=-1)
    steps = moved / packed.unpack()[0]
    assert 0.4 < steps.max() < 0.52


@pytest.mark.parametrize("m", [1, 4])
def test_k_of_40_packs_with_a_zero_tail(m):
    a = activations(m, 40)
    packed = pack_activations(a)
    assert packed.shape == (m, 40)
    np.testing.assert_array_equal(packed.data, pack_activations(np.pad(a, ((0, 0), (0, 24)))).data)
    _, codes = pack_activations(np.zeros((m, 40))).unpack()
    assert codes.reshape(m, 64).tolist() == [[127] * 40 + [0] * 24] * m


@pytest.mark.parametrize("name", ["Q4_0", "Q4_1"])
def test_the_last_panel_is_padded_with_zero_weights(name):
    packed = pack_weights(real_weights(name, 21, 64))
    assert not PackedWeights(packed.data, (32, 64), name).dequantize()[21:].any()


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [("Q4_0", "d", np.inf), ("Q4_1", "m", np.nan), ("Q4_K", "d", 60000), ("Q4_K", "dmin", 60000)],
)
def test_a_scale_that_float16_cannot_hold_is_refused(name, field, value):
    fmt = get_format(name)
    fields = fmt.unpack(real_weights(name, 18, fmt.block_size).data)
    fields[field][17] = value
    with pytest.raises(kb.KernelbookError, match="Row 17 of w, from k = 0"):
        pack_weights(QuantTensor(fmt.pack(**fields), name))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PackedActivations(np.zeros(35, np.uint8), (1, 32)), "36 flat uint8"),
        (lambda: PackedActivations(np.zeros(36), (1, 32)), "float64"),
        (lambda: PackedActivations(np.zeros(36, np.uint8), 32), "rows, K"),
        (lambda: PackedActivations(np.zeros(36, np.uint8), (-1, -32)), "at least 0"),
        (lambda: PackedWeights(np.zeros(288, np.uint8), (16, 32), "Q4_1"), "304"),
        (lambda: PackedWeights(np.zeros(576, np.uint8), (16, 40), "Q4_0"), "whole blocks of 32"),
        (lambda: PackedWeights(np.zeros(288, np.uint8), (16, 32), "Q5_0"), "Q4_0, Q4_1, Q4_K"),
        (lambda: pack_activations(np.ones((2, 32))).locate(2, 0), "row 2 is out of range"),
    ],
)
def test_operands_made_by_hand_are_checked(make, message):
    with pytest.raises(kb.KernelbookError, match=message):
        make()


def test_packed_bytes_cannot_change():
    data = np.zeros(36, np.uint8)
    packed = PackedActivations(data, (1, 32))
    data[:] = 1
    assert not packed.data.any()
    assert not packed.data.flags.writeable
