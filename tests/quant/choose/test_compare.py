import numpy as np
import pytest
from gguf import GGMLQuantizationType, quants
from hypothesis import given
from hypothesis import strategies as st

import kernelbook as kb
from kernelbook.quant import Field, Format, Span, compare
from kernelbook.quant.choose import sample_layer
from kernelbook.quant.choose.comparison import Row
from kernelbook.quant.choose.measure import _ranked

WEIGHTS, TOKENS = sample_layer("attn_q")
FEW = ["Q4_0", "Q8_0"]


def share(got, truth):
    return pytest.approx(np.linalg.norm(got - truth) / np.linalg.norm(truth), rel=1e-4)


def test_errors_are_those_of_the_bytes_on_held_out_tokens():
    encoded = kb.quant.quantize(WEIGHTS, "IQ4_NL", importance=np.mean(TOKENS[:256] ** 2, axis=0))
    decoded = quants.dequantize(encoded.data, GGMLQuantizationType.IQ4_NL)
    row = compare(WEIGHTS, TOKENS, formats=["iq4_nl"])["IQ4_NL"]
    assert (row.bits_per_weight, row.nbytes) == (4.5, encoded.data.size)
    assert row.weight_error == share(decoded, WEIGHTS)
    assert row.output_error == share(TOKENS[256:] @ decoded.T, TOKENS[256:] @ WEIGHTS.T)


def test_the_test_tokens_never_reach_the_encoder():
    changed = np.vstack([TOKENS[:256], TOKENS[256:, ::-1]])
    a, b = (compare(WEIGHTS, tokens, formats="Q4_0")["Q4_0"] for tokens in (TOKENS, changed))
    assert a.weight_error == b.weight_error
    assert a.output_error != b.output_error


def test_importance_trades_weight_error_for_output_error():
    plain, weighted = (
        compare(WEIGHTS, TOKENS, formats="IQ4_NL", importance=given)["IQ4_NL"]
        for given in (False, None)
    )
    assert weighted.weight_error > plain.weight_error
    assert weighted.output_error < plain.output_error


def test_without_activations_output_error_is_left_out():
    result = compare(WEIGHTS, formats=[*FEW, "Q4_K"])
    assert [row.output_error for row in result] == [None, None]
    assert "output error" not in result.table()[0]
    assert result.skipped == {"Q4_K": "Blocks of 256 do not divide rows of 576."}


def test_a_large_tensor_is_sampled_and_says_so(tmp_path):
    np.save(tmp_path / "w.npy", WEIGHTS.reshape(2, 32, 576))
    in_a_file = compare(kb.load(tmp_path / "w.npy").tensors["w"], formats=FEW, max_rows=8)
    assert in_a_file.rows == compare(WEIGHTS, formats=FEW, max_rows=8).rows
    assert "a sample of 8 of the 64 rows" in repr(in_a_file)
    assert in_a_file["Q8_0"].nbytes == 64 * 18 * 34


def test_each_expert_gets_its_own_importance():
    importance = np.stack([np.mean(TOKENS**2, axis=0), np.ones(576)])
    experts = WEIGHTS.reshape(2, 32, 576)
    decoded = [
        kb.quant.quantize(w, "Q4_0", importance=each).dequantize(backend="reference")
        for w, each in zip(experts, importance, strict=True)
    ]
    row = compare(experts, formats="Q4_0", importance=importance)["Q4_0"]
    assert row.weight_error == share(np.array(decoded), experts)


def test_weights_that_are_already_quantised_get_a_warning():
    assert "already Q4_0" in repr(compare(kb.sample("Q4_0")[:2], formats=FEW))


def test_a_format_with_no_encoder_is_left_out_with_the_reason():
    code = Field("q", "code", lambda i: Span(i, 0, 8))
    odd = Format("<b>\x1b", block_size=32, layout={"q": 32}, fields=[code], weight=lambda q: q)
    result = compare(WEIGHTS, formats=[odd, "Q8_0"])
    assert "no encoder" in result.skipped[odd.name]
    assert "<b>" not in result._repr_html_()
    assert "\x1b" not in repr(result)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 4)), min_size=1, max_size=8))
def test_the_best_are_those_that_nothing_beats(points):
    for row in _ranked([Row("f", bits, 0, error) for bits, error in points]):
        own = (row.bits_per_weight, row.error)
        assert row.best == all(p == own or p[0] > own[0] or p[1] > own[1] for p in points)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ([np.ones((0, 32))], {}, "at least one row"),
        ([np.zeros((2, 32))], {}, "all zero"),
        ([np.ones((2, 33))], {}, "rows of 33"),
        ([np.where(np.eye(2, 32, 1), np.nan, 1)], {}, "row 0, column 1"),
        ([WEIGHTS, TOKENS.T], {}, r"\[tokens, 576\]"),
        ([WEIGHTS, TOKENS[:1]], {}, "One token"),
        ([WEIGHTS, np.full((2, 576), np.inf)], {}, "token 0, column 0"),
        ([WEIGHTS], {"importance": -np.ones(576)}, "importance"),
        ([WEIGHTS], {"importance": np.ones(5)}, "576"),
        ([WEIGHTS], {"formats": []}, "empty"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, cause):
    with pytest.raises(kb.KernelbookError, match=cause):
        compare(*arguments, **options)
