from importlib.util import find_spec

import pytest

from kernelbook.bench import llm
from kernelbook.bench.suite import Settings


@pytest.mark.parametrize("peers", [False, True])
def test_a_row_gives_speeds_and_with_llama_cpp_checked_ratios(monkeypatch, peers):
    if peers and not find_spec("llama_cpp"):
        pytest.skip("llama-cpp-python is an optional peer")
    monkeypatch.setattr(llm, "LAYERS", 1)
    monkeypatch.setattr(llm, "VOCABULARY", 256)
    results = list(llm.measure("Q4_0", Settings(quick=True, peers=peers)))
    assert [result.unit for result in results] == 2 * ["tokens/s", "× llama.cpp"][: 1 + peers]
    assert all(result.figure.median > 0 for result in results)
