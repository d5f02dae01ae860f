import numpy as np

from kernelbook.jit import simd
from kernelbook.jit.compiler import kernel, writes
from kernelbook.jit.exp import exp


@kernel(writes(np.float32, 1))
def exp_in_place(x):
    for at in range(0, len(x), 8):
        simd.store(x, at, exp(simd.load(x, at, 8)))


def test_within_two_units_in_the_last_place():
    x = np.concatenate([np.linspace(-87, 88, 80_000), -np.logspace(-9, 0, 8000)], dtype=np.float32)
    exact = np.exp(x.astype(np.float64))
    exp_in_place(x)
    assert (np.abs(x - exact) <= 2 * np.spacing(exact.astype(np.float32))).all()


def test_special_values():
    x = np.array([0, -np.inf, -1e30, -88, 89, 1e30, np.inf, np.nan], np.float32)
    exp_in_place(x)
    np.testing.assert_array_equal(x, [1, 0, 0, 0, np.inf, np.inf, np.inf, np.nan])
