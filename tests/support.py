"""Helpers that tests of every package share."""

import os
from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).parent / "data"


def recording(*parts):
    with np.load(DATA.joinpath(*parts), allow_pickle=False) as archive:
        return dict(archive)


def missing(reason):
    """Skip for want of a browser or runtime. CI installs them all, so there it is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def assert_close(got, expected, *, rtol=0.0, atol=0.0):
    """Like NumPy's, but any NaN fails and shapes never broadcast."""
    assert np.shape(got) == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=rtol, atol=atol, equal_nan=False)


def assert_same_bits(got, expected):
    assert got.dtype == expected.dtype == np.float32
    np.testing.assert_array_equal(got.view(np.uint32), expected.view(np.uint32), strict=True)
