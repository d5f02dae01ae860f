import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelbook as kb
from kernelbook.attention import online_softmax
from tests.support import assert_close


def test_rescaling_matters_only_when_the_maximum_rises():
    scores, values = [0, np.log(3)], [0, 4]
    assert online_softmax(scores, values).result == pytest.approx(3)
    assert online_softmax(scores, values, rescale=False).result == pytest.approx(2)
    assert online_softmax(scores[::-1], values[::-1], rescale=False).result == pytest.approx(3)


def test_the_steps_hold_the_running_state():
    run = online_softmax([0, np.log(3), -np.inf], [2, 4, np.nan])
    assert [step.kind for step in run.steps] == ["maximum", "rescale", "add"] * 2 + [
        "skip",
        "divide",
    ]
    step = run.of_kind("rescale")[1]
    assert_close(
        [step["factor"], step["total"], step["accumulator"]], [1 / 3, 1 / 3, 2 / 3], atol=1e-6
    )
    assert run.result == pytest.approx(3.5)
    assert run.counters["maximum_rises"] == 1


@given(st.lists(st.floats(-500, 500, width=32), min_size=1, max_size=20), st.integers(1, 8))
def test_any_tile_size_gives_the_softmax_average(scores, tile):
    values = np.random.default_rng(0).standard_normal((len(scores), 3))
    expected = np.exp(scores - np.logaddexp.reduce(scores)) @ values
    assert_close(online_softmax(scores, values, tile=tile).result, expected, atol=1e-5)


@pytest.mark.parametrize("scores", [[], [-np.inf, -np.inf]])
def test_no_visible_key_gives_zero(scores):
    assert online_softmax(scores, np.ones(len(scores))).result == 0


@pytest.mark.parametrize(
    ("scores", "values", "message"),
    [([1, 2], [1], "each of the 2 scores"), ([np.nan], [1], "finite"), ([[1]], [1], "shape")],
)
def test_bad_input_is_named(scores, values, message):
    with pytest.raises(kb.KernelbookError, match=message):
        online_softmax(scores, values)
