import numpy as np
import pytest

from kernelbook.jit.compiler import kernel, writes
from kernelbook.jit.indirect import address_of, caller

SIGNATURE = (writes(np.float32, 1),)
call = caller(SIGNATURE)


@kernel(*SIGNATURE)
def double_first(values):
    if len(values) == 0:
        raise ValueError("nothing to double")
    values[0] *= 2


@kernel(int, *SIGNATURE)
def twice(address, values):
    call(address, (values,))
    call(address, (values,))


def test_a_kernel_runs_another_by_address():
    values = np.float32([3])
    twice(address_of(double_first, SIGNATURE), values)
    assert values == 12


def test_an_error_in_the_called_kernel_reaches_python():
    with pytest.raises(ValueError, match="nothing to double"):
        twice(address_of(double_first, SIGNATURE), np.float32([]))


def test_a_kernel_of_another_signature_has_no_address():
    with pytest.raises(TypeError, match="but the kernel takes"):
        address_of(twice, SIGNATURE)
