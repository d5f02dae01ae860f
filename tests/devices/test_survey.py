import sys

import kernelbook as kb
import kernelbook.jit
from kernelbook.core.backends import BACKENDS
from kernelbook.jit import cpu
from tests.backends import require


def rows():
    return {row.name: row for row in kb.backends()}


def test_every_backend_has_a_row_that_says_what_runs_it():
    found = rows()
    assert list(found) == list(BACKENDS)
    assert all(row.detail for row in found.values())
    assert (found["numba"].available, found["numba"].kind) == (True, "hardware")
    assert cpu.name() in found["numba"].detail
    assert (found["tiled"].kind, found["cuda-sim"].kind) == ("model", "emulator")


def test_a_device_backend_names_its_device_and_whether_it_is_software():
    require("webgpu")
    row, device = rows()["webgpu"], kb.devices.find_devices("webgpu")[0]
    assert (row.available, row.kind) == (True, "hardware" if device.is_hardware else "emulator")
    assert row.detail.startswith(str(device))


def test_a_backend_that_does_not_load_says_what_to_install(monkeypatch):
    monkeypatch.delattr(kernelbook.jit, "cpu")
    monkeypatch.setitem(sys.modules, "kernelbook.jit.cpu", None)
    found = rows()
    assert not found["numba"].available
    assert "pip install" in found["numba"].detail
    assert found["reference"].available
