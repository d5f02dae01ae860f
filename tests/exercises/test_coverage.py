"""What the book's exercises must cover between them."""

import re
from collections import Counter

import numpy as np
import pytest

from kernelbook.core.paths import PACKAGE
from kernelbook.exercises import EXERCISES, check
from kernelbook.exercises.book import all_chapters

# Faults reported against other projects, and the exercises and names that recognise each.
SEEN_IN_THE_FIELD = {
    "a row with every key masked gives NaN": [
        ("masked_average", "masked_row_is_nan"),
        ("warp_masked_row", "zero_over_zero"),
    ],
    "a row with every key masked gives the mean": [
        ("masked_average", "masked_row_is_the_mean"),
        ("warp_masked_row", "mean_of_the_values"),
    ],
    "causal masks are aligned at the wrong corner": [
        ("causal_mask", "always_top_left"),
        ("causal_mask", "always_bottom_right"),
        ("warp_attention", "top_left"),
    ],
    "KV heads go 0 1 0 1": [
        ("kv_heads_of", "heads_by_modulo"),
        ("warp_head_map", "heads_by_modulo"),
    ],
    "an fp16 accumulator overflows": [
        ("average_in_tiles", "float16_accumulator"),
        ("warp_attention", "float16_accumulator"),
    ],
    "a tile's padding counts": [("mask_tail", "padding_counts")],
    "a Q4_0 byte is taken for weights 0 and 1": [("decode_q4_0", "nibbles_in_order")],
    "Q4_1 is read with a two-byte header": [("decode_q4_1", "two_byte_header")],
    "Q4_K's later scales lose their top bits": [("q4_k_scales", "top_bits_ignored")],
    "a subnormal fp16 scale is flushed": [("decode_q4_0", "subnormal_scale_flushed")],
    "a negative fp16 scale loses its sign": [("decode_q4_0", "scale_sign_lost")],
    "E8M0 byte 0 is taken for zero": [("decode_mxfp4", "byte_zero_is_zero")],
    "E8M0 byte 255 is taken for NaN": [("decode_mxfp4", "byte_255_is_nan")],
    "UE4M3 byte 0x01 is misread": [
        ("decode_nvfp4", "subnormal_scale_flushed"),
        ("decode_nvfp4", "leading_one_on_subnormals"),
    ],
    "the delta rule's key heads go 0 0 1 1": [("share_keys", "heads_by_division")],
    "the state is transposed": [("delta_step", "state_transposed")],
    "a per-channel gate runs along the values": [("channel_gate", "gate_along_the_value_axis")],
}


@pytest.mark.parametrize("fault", SEEN_IN_THE_FIELD)
def test_a_fault_seen_in_the_field_is_recognised_by_name(fault):
    for name, mistake in SEEN_IN_THE_FIELD[fault]:
        assert check(name, EXERCISES[name].mistakes[mistake], seed=11).mistake == mistake


def test_every_chapter_from_01_to_14_has_two_exercises_or_more():
    counts = Counter(exercise.chapter for exercise in EXERCISES.values())
    assert [chapter for chapter in range(1, 15) if counts[chapter] < 2] == []
    assert counts.total() >= 45


def test_the_teaching_guide_has_a_row_for_every_chapter():
    guide = (PACKAGE.parent / "docs" / "teaching.md").read_text("utf-8")
    rows = set(map(int, re.findall(r"^\| (\d\d) ", guide, re.MULTILINE)))
    assert rows >= {chapter.number for chapter in all_chapters()}


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(axis=-1, keepdims=True)


def solution(name):
    return EXERCISES[name].solution


def negative_slice(scores, first_key, keys):
    scores[keys - first_key :] = -np.inf
    return scores


def maximum_from_zero(products, bias, scale):
    maxima = np.maximum((products + bias / scale).max(axis=0), 0)
    return maxima, np.exp(scale * (products - maxima) + bias)


def attention_underflows(*arguments):
    out, lse = solution("tiled_attention")(*arguments)
    return out * (lse > -745)[..., None], np.where(lse > -745, lse, -np.inf)


def floor_on_the_scale(x):
    scales = solution("quantize_row")(x)[0]
    return scales, np.rint(x.reshape(-1, 32) / np.maximum(scales, 1e-6)[:, None])


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("masked_average", lambda s, v, seen: softmax(s[seen]) @ v[seen]),
        ("safe_softmax", lambda s: softmax(s - s.mean(axis=1, keepdims=True, dtype=float))),
        ("safe_softmax", lambda s: softmax(s.astype(float) - s[:, :1])),
        (
            "online_step",
            lambda old, s, v: old if s == old[0] else solution("online_step")(old, s, v),
        ),
        ("mask_tail", negative_slice),
        ("mask_tail", lambda scores, *_: np.where(scores == 0, -np.inf, scores)),
        ("folded_weights", maximum_from_zero),
        ("average_in_tiles", lambda w, v, _: (w * v).sum(dtype=float) / w.sum(dtype=float)),
        ("tiled_attention", attention_underflows),
        ("quantize_row", floor_on_the_scale),
        ("ime_zero_point", lambda d, m: np.clip(np.rint(-m / abs(d)), 0, 15)),
    ],
)
def test_an_answer_that_is_right_only_on_ordinary_inputs_fails(name, answer):
    result = check(name, answer)
    assert result.status == "failed"
    assert "It raised" not in result.message


def test_no_two_scales_tie_in_the_search_for_one():
    for seed in range(100, 112):
        assert check("search_scale", solution("search_scale"), seed=seed).passed
