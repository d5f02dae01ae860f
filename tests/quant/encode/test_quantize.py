import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelbook as kb
from kernelbook.jit.threads import thread_count
from kernelbook.quant import FORMATS, quantize
from kernelbook.quant.encode import dispatch
from tests.support import recording

NEAREST = "Q1_0 Q2_0 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 TQ1_0 TQ2_0 MXFP4 NVFP4".split()  # noqa: SIM905
X = np.random.default_rng(0).normal(0, 0.02, (6, 512)).astype(np.float32)


def decoded(x, name, **options):
    return quantize(x, name, **options).dequantize(backend="reference")


def squared_error(got, x, importance=1.0):
    return (importance * (got - x.astype(np.float64)) ** 2).sum(-1)


def ratios_to_ggml(name, weighted):
    data = recording("quants", f"{name}.npz")
    x, importance = data["x"], data["imatrix"] if weighted else None
    theirs = kb.quant.QuantTensor(data["x_bytes_imatrix" if weighted else "x_bytes"], name)
    ours, ggml = (
        squared_error(values, x, data["imatrix"] if weighted else 1.0)
        for values in (
            decoded(x, name, importance=importance),
            theirs.dequantize(backend="reference"),
        )
    )
    kinds = (data["x_kind"] == kind for kind in ("real", "gaussian", "heavy_tailed"))
    return [np.sqrt(ours[rows].sum() / ggml[rows].sum()) for rows in kinds]


@pytest.mark.parametrize("name", NEAREST)
def test_nearest_gives_ggmls_bytes(name):
    data = recording("quants", f"{name}.npz")
    got = quantize(data["x"], name.lower(), method="nearest")
    np.testing.assert_array_equal(got.data, data["x_bytes"], strict=True)


@pytest.mark.parametrize("weighted", [False, True])
def test_search_beats_ggml(weighted):
    ratios = {name: ratios_to_ggml(name, weighted) for name in FORMATS}
    assert {name: each for name, each in ratios.items() if not np.max(each) <= 1} == {}
    assert np.median([real for real, *_ in ratios.values()]) < 0.97


@pytest.mark.parametrize("name", FORMATS)
def test_awkward_blocks_are_never_worse_than_zeros(name):
    data = recording("quants", f"{name}.npz")
    rng, size = np.random.default_rng(1), FORMATS[name].block_size
    sizes = np.geomspace(1e-44, 100, 93)[:, None]
    spike = np.where(np.arange(512) % 251 == 3, 1, rng.normal(0, 1e-4, 512))
    rows = [data["x"], *(sizes * row for row in (rng.normal(size=512), 1, -1, spike, -spike))]
    x = np.vstack([np.broadcast_to(row, (len(row), 512)) for row in rows]).astype(np.float32)
    wild = np.exp(rng.normal(0, 3, 512))
    for importance in (None, wild, np.minimum(wild, 1) * (np.arange(512) % 3 > 0)):
        weights = np.ones(512) if importance is None else importance
        weights = np.broadcast_to(weights, x.shape).reshape(-1, size)
        got = decoded(x, name, importance=importance).reshape(-1, size)
        ours, zeros = (squared_error(y, x.reshape(-1, size), weights) for y in (got, 0))
        assert (ours <= zeros * (1 + 1e-6)).all()


@given(st.sampled_from(list(FORMATS)), st.integers(0, 2**32 - 1), st.floats(-2, 1))
def test_error_follows_the_bits_at_any_ordinary_size(name, seed, magnitude):
    x = np.random.default_rng(seed).normal(0, 10**magnitude, (2, 512)).astype(np.float32)
    relative = np.sqrt(squared_error(decoded(x, name), x) / squared_error(0, x))
    # No code can beat 2 ** -bits on Gaussian weights, and none of these is two bits short of it.
    assert (relative < min(4.5 * 2 ** -FORMATS[name].bits_per_weight, 0.7)).all()


@pytest.mark.parametrize("name", NEAREST)
def test_search_is_no_worse_than_nearest(name):
    rule = squared_error(decoded(X, name, method="nearest"), X)
    assert (squared_error(decoded(X, name), X) <= rule).all()


@pytest.mark.parametrize(
    "name", ["Q1_0", "Q2_0", "Q4_0", "Q5_0", "Q8_0", "TQ1_0", "MXFP4", "NVFP4"]
)
def test_weights_that_a_format_holds_exactly_come_back(name):
    exact = decoded(X, name, method="nearest")
    np.testing.assert_array_equal(decoded(exact, name), exact)


def test_iq3_s_survives_a_group_of_zeros():
    x = X.copy()
    x[:, :32] = 0
    assert (squared_error(decoded(x, "IQ3_S"), x) < 0.18**2 * squared_error(0, x)).all()


@pytest.mark.parametrize("name", ["IQ1_S", "IQ1_M", "IQ2_S", "IQ2_XS", "IQ3_S", "IQ3_XXS"])
def test_no_other_codebook_entry_is_nearer(name):
    fmt, importance = FORMATS[name], np.linspace(0.1, 3, 256)
    x, index = X[:1, :256], FORMATS[name].fields["index"]
    fields = fmt.unpack(quantize(x, name, importance=importance).data)
    every = np.arange(1 << index.width)[:, None]
    tried = kb.quant.QuantTensor(fmt.pack(**fields | {"index": every}), fmt)
    misses = importance * (tried.dequantize(backend="reference") - x) ** 2
    errors = misses.reshape(len(every), index.count, -1).sum(-1)
    chosen = errors[fields["index"][0], np.arange(index.count)]
    assert (chosen <= errors.min(0) * 1.0002).all()


@pytest.mark.parametrize("name", ["Q4_0", "Q4_K", "IQ4_XS", "IQ2_XS"])
def test_importance_buys_accuracy_in_its_own_columns(name):
    importance = np.zeros(512)
    importance[np.random.default_rng(2).choice(512, 32, replace=False)] = 1
    plain, weighted = (decoded(X, name, importance=each) for each in (None, importance))
    errors = [squared_error(got, X, importance).sum() for got in (plain, weighted)]
    assert errors[1] < 0.5 * errors[0]
    for factor in (2.0**-900, 2.0**900):
        np.testing.assert_array_equal(decoded(X, name, importance=importance * factor), weighted)


def test_codes_that_ggml_never_writes_are_not_written():
    def values(name, field, x=X):
        return FORMATS[name].unpack(quantize(x, name).data)[field]

    assert values("Q8_0", "q").min() == -127
    assert values("TQ2_0", "q").max() == 2
    assert values("NVFP4", "sc", np.full(64, 2688.0)).max() == 126


@pytest.mark.parametrize("name", ["Q4_1", "Q6_K", "IQ2_XXS"])
def test_threads_and_pieces_change_nothing(name, monkeypatch):
    x = np.random.default_rng(3).normal(size=(61, 768))
    importance, threads = np.linspace(1, 9, 768), thread_count()
    alone = np.vstack([quantize(row, name, importance=importance).data for row in x[::20]])
    monkeypatch.setattr(dispatch, "_WEIGHTS_AT_A_TIME", 256 * 37)
    kb.set_threads(3)
    try:
        together = quantize(x, name, importance=importance).data
    finally:
        kb.set_threads(threads)
    np.testing.assert_array_equal(together[::20], alone)


@pytest.mark.parametrize("method", ["search", "nearest"])
def test_any_array_will_do(method):
    x = X.astype(ml_dtypes.bfloat16).astype(np.float32)
    expected = quantize(x, "Q4_0", method=method).data
    frozen = x.copy()
    frozen.flags.writeable = False
    strided = np.repeat(x, 2, 1)[:, ::2]
    others = [x.astype(kind) for kind in (ml_dtypes.bfloat16, np.float64, ">f4")]
    for same in (frozen, strided, np.asfortranarray(x), x.tolist(), *others):
        np.testing.assert_array_equal(quantize(same, "Q4_0", method=method).data, expected)
    np.testing.assert_array_equal(x, frozen)
    for shape in [(32,), (2, 3, 64), (0, 32), (3, 0)]:
        assert quantize(np.ones(shape, int), "Q4_0", method=method).shape == shape


@pytest.mark.parametrize("method", ["search", "nearest"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e9, -1e9, 1e300])
def test_a_weight_that_cannot_be_stored_is_located(bad, method):
    x = np.zeros((2, 3, 64))
    x[1, 2, 40] = bad
    with pytest.raises(kb.KernelbookError, match=r"\[1, 2, 40\] is") as caught:
        quantize(x, "Q4_0", method=method)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("name", FORMATS)
def test_a_huge_weight_is_stored_or_refused(name):
    for method in ["search", "nearest"][: 1 + (name in NEAREST)]:
        for size in [*np.geomspace(1e3, 1e9, 13), 1e30, 2e38, 3.4e38]:
            for sign in (1, -1):
                x = np.full(256, sign * size, np.float32)
                try:
                    got = decoded(x, name, method=method)
                except kb.KernelbookError:
                    assert size > 2e3
                else:
                    assert squared_error(got, x) < 0.6**2 * squared_error(0, x), (method, x[0])


@pytest.mark.parametrize(
    ("x", "name", "options", "message"),
    [
        (np.ones((2, 576)), "Q4_K", {}, "256.*576.*Q2_0, Q4_0.*IQ4_NL"),
        (np.ones(7), "Q4_0", {}, "No built-in format fits"),
        (1.0, "Q4_0", {}, "one number"),
        (np.ones(32, complex), "Q4_0", {}, "real numbers"),
        (X, "Q4_Z", {}, "Unknown format"),
        (X, "Q4_0", {"method": "best"}, "Unknown method"),
        (X, "Q4_K", {"method": "nearest"}, "needs method='search'"),
        (X, "Q4_0", {"method": "nearest", "importance": np.ones(512)}, "cannot use importance"),
        (X, "Q4_0", {"importance": np.zeros(512)}, "all zero"),
        (X, "Q4_0", {"importance": np.ones(511)}, "each of the 512 columns"),
        (X, "Q4_0", {"importance": np.ones((6, 512))}, "each of the 512 columns"),
        (X, "Q4_0", {"importance": np.arange(512) - 1}, r"not negative, but \[0\] is -1"),
        (X, "Q4_0", {"importance": np.full(512, np.nan)}, "finite"),
    ],
)
def test_bad_arguments(x, name, options, message):
    with pytest.raises(kb.KernelbookError, match=message):
        quantize(x, name, **options)
