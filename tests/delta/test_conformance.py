"""What every backend must do: ggml's recordings, faults met in the field, and properties."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelbook.delta import gated_delta_rule
from tests.delta.cases import BACKENDS, assert_results_close, oracle, random_inputs, tokens_of
from tests.support import DATA, assert_close, assert_same_bits, recording

pytestmark = pytest.mark.parametrize("backend", BACKENDS)

RECORDINGS = sorted(path.name for path in (DATA / "delta").glob("*.npz"))


@pytest.mark.parametrize("name", RECORDINGS)
def test_matches_ggml(backend, name):
    case = recording("delta", name)
    expected = case.pop("out"), case.pop("state_out")
    assert_results_close(gated_delta_rule(**case, backend=backend), expected, atol=1e-6)


def test_key_heads_are_shared_by_modulo(backend):
    k = np.eye(2).reshape(1, 1, 2, 2)
    ones = np.ones((1, 1, 4))
    _, state = gated_delta_rule(k, k, np.ones((1, 1, 4, 2)), 0 * ones, ones, backend=backend)
    assert state[0, :, 0].argmax(axis=1).tolist() == [0, 1, 0, 1]


def test_key_sequences_are_shared_by_division(backend):
    k = np.eye(2).reshape(2, 1, 1, 2)
    ones = np.ones((4, 1, 1))
    _, state = gated_delta_rule(k, k, np.ones((4, 1, 1, 2)), 0 * ones, ones, backend=backend)
    assert state[:, 0, 0].argmax(axis=1).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("tokens", [1, 9])
def test_state_is_value_by_key(backend, tokens):
    first_key = np.tile([1.0, 0.0], (1, tokens, 1, 1))
    idle = np.zeros((1, tokens, 1))
    state = [[[[1, 2], [3, 4]]]]
    out, after = gated_delta_rule(*[first_key] * 3, idle, idle, state, backend=backend)
    assert_close(out[0, -1, 0], np.array([1, 3]) / np.sqrt(2), atol=1e-6)
    assert_close(after, state)


@pytest.mark.parametrize("tokens", [1, 9])
def test_per_channel_gate_runs_along_the_key_axis(backend, tokens):
    zeros = np.zeros((1, tokens, 1, 2))
    g = zeros + np.log([0.5, 1]) / tokens
    state = np.ones((1, 1, 2, 2))
    _, after = gated_delta_rule(zeros, zeros, zeros, g, zeros[..., 0], state, backend=backend)
    assert_close(after[0, 0], [[0.5, 1], [0.5, 1]], atol=1e-6)


@st.composite
def problems(draw, most_tokens):
    seqs, heads = draw(st.sampled_from([1, 2, 4])), draw(st.integers(1, 3))
    divisors = [n for n in (1, 2, 4) if seqs % n == 0]
    shared = st.tuples(st.sampled_from(divisors), st.integers(1, heads))
    return random_inputs(
        seqs=seqs,
        heads=heads,
        tokens=draw(st.integers(1, most_tokens)),
        d=draw(st.sampled_from([1, 2, 3, 7, 13, 32, 33])),
        per_channel=draw(st.booleans()),
        q=draw(shared),
        k=draw(shared),
        seed=draw(st.integers(0, 99)),
    )


@settings(max_examples=20)
@given(inputs=problems(most_tokens=9))
def test_any_shape_matches_the_oracle(backend, inputs):
    assert_results_close(gated_delta_rule(**inputs, backend=backend), oracle(**inputs))


@settings(max_examples=12)
@given(inputs=problems(most_tokens=8))
def test_prefill_equals_repeated_decode(backend, inputs):
    state, outs = inputs["state"], []
    for t in range(inputs["v"].shape[1]):
        token = tokens_of(inputs, slice(t, t + 1))
        out, state = gated_delta_rule(**token, state=state, backend=backend)
        outs.append(out)
    prefill = gated_delta_rule(**inputs, backend=backend)
    assert_results_close(prefill, (np.concatenate(outs, axis=1), state))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("strongest", [-30, -200, -1e30, -np.inf])
def test_strong_decay_among_weak_stays_accurate(backend, per_channel, strongest):
    inputs = random_inputs(tokens=70, heads=1, d=4, per_channel=per_channel)
    strong = np.random.default_rng(1).random(inputs["g"].shape) < 0.4
    inputs["g"] = np.where(strong, strongest, inputs["g"] / 100).astype(np.float32)
    assert_results_close(gated_delta_rule(**inputs, backend=backend), oracle(**inputs), atol=1e-6)


@pytest.mark.parametrize("name", ["q", "k", "v", "g", "beta"])
def test_nan_shows_but_spoils_no_earlier_token_or_other_head(backend, name):
    inputs = random_inputs(tokens=9, d=5)
    clean, clean_state = gated_delta_rule(**inputs, backend=backend)
    inputs[name][0, 6, 0] = np.nan
    out, state = gated_delta_rule(**inputs, backend=backend)
    assert np.isnan(out[0, 6, 0]).all()
    assert_close(out[0, :6], clean[0, :6], atol=1e-6)
    assert_same_bits(out[0, :, 1], clean[0, :, 1])
    assert_same_bits(state[0, 1], clean_state[0, 1])


def test_keys_are_not_normalised(backend):
    k = np.tile([2.0, 0.0], (1, 12, 1, 1))
    ones = np.ones((1, 12, 1))
    _, state = gated_delta_rule(k, k, np.ones_like(k), 0 * ones, ones, backend=backend)
    assert_close(state[0, 0, :, 0], [(1 - (-3) ** 12) / 2] * 2, rtol=1e-5)


@pytest.mark.parametrize("tokens", [1, 9])
def test_inputs_may_be_strided_or_read_only_and_are_left_alone(backend, tokens):
    inputs = random_inputs(tokens=tokens, per_channel=True)
    before = {name: x.copy() for name, x in inputs.items()}
    result = gated_delta_rule(**inputs, backend=backend)
    for name, x in inputs.items():
        assert_same_bits(x, before[name])
        assert not any(np.shares_memory(x, part) for part in result)
        x.flags.writeable = False
    strided = {name: np.asfortranarray(x, np.float64) for name, x in inputs.items()}
    for variant in (inputs, strided):
        assert_results_close(gated_delta_rule(**variant, backend=backend), result, atol=0)


@pytest.mark.parametrize("empty", ["seqs", "tokens", "heads"])
def test_nothing_to_do_returns_a_copy_of_the_state(backend, empty):
    inputs = random_inputs(**{empty: 0})
    out, state = gated_delta_rule(**inputs, backend=backend)
    assert out.shape == inputs["v"].shape
    assert_same_bits(state, inputs["state"])
    assert state is not inputs["state"]
