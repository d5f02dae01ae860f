"""`bits_of` and `weights_of`, proved by flipping every bit."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.core.compare import bit_mismatches
from kernelbook.quant import FORMATS, QuantTensor
from tests.support import recording


def moved_by_each_bit(fmt, blocks):
    """[bit, weight]: whether flipping the bit changed the weight in any of the blocks."""
    flips = np.packbits(np.eye(8 * fmt.block_bytes, dtype=np.uint8), axis=1, bitorder="little")
    moved = np.zeros((len(flips), fmt.block_size), bool)
    for block in blocks:
        after = QuantTensor(block ^ flips, fmt).dequantize()
        moved |= bit_mismatches(
            after, np.broadcast_to(QuantTensor(block, fmt).dequantize(), after.shape)
        )
    return moved


@pytest.mark.parametrize("name", FORMATS)
def test_exactly_the_listed_bits_can_move_a_weight(name):
    fmt, data = FORMATS[name], recording("quants", f"{name}.npz")
    blocks = [*data["random_bytes"][7:31], *data.get("special_bytes", ())]
    if name in ("TQ1_0", "NVFP4"):
        # Some of their bits matter for only a few of a byte's values, so try every value.
        blocks += [np.full(fmt.block_bytes, byte, np.uint8) for byte in range(256)]
        for block in blocks[-256:] if name == "TQ1_0" else ():
            block[-2:] = 0x3C
    listed = np.zeros((8 * fmt.block_bytes, fmt.block_size), bool)
    for weight in range(fmt.block_size):
        listed[fmt.bits_of(weight), weight] = True
    moved = moved_by_each_bit(fmt, blocks)
    assert not (moved & ~listed).any()
    # Two codebook entries may agree in one place, so an index bit need not move every weight.
    indices = (
        [fmt.fields["index"].bits(n) for n in range(fmt.fields["index"].count)]
        if "index" in fmt.fields
        else []
    )
    moved[np.ravel(indices).astype(int)] = True
    assert not (listed & ~moved).any()
    for bit, readers in enumerate(listed):
        assert fmt.weights_of(bit) == np.flatnonzero(readers).tolist()


def test_q4_k_weight_137_reads_48_bits():
    header, scale, minimum, code = (
        range(32),
        [38, 39, *range(96, 100)],
        [70, 71, *range(100, 104)],
        range(712, 716),
    )
    assert FORMATS["Q4_K"].bits_of(137) == sorted([*header, *scale, *minimum, *code])
    assert FORMATS["Q4_K"].weights_of(716) == [169]


def test_only_the_eighth_weight_reads_all_seven_signs():
    fmt = FORMATS["IQ2_XXS"]
    signs = set(fmt.fields["signs"].bits(0))
    assert [len(signs & set(fmt.bits_of(weight))) for weight in range(8)] == [1] * 7 + [7]


@pytest.mark.parametrize(
    "call", [lambda f: f.bits_of(32), lambda f: f.weights_of(144), lambda f: f.bits_of(1.5)]
)
def test_a_place_outside_the_block_is_refused(call):
    with pytest.raises(kb.KernelbookError, match=r"out of range|whole number"):
        call(FORMATS["Q4_0"])
