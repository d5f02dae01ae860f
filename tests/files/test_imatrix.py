import numpy as np
import pytest

import kernelbook as kb
from kernelbook.files import write_gguf
from kernelbook.files.imatrix import importance_for, read_imatrix
from tests.support import DATA, assert_close

GGUF, DAT = DATA / "imatrix" / "experts.gguf", DATA / "imatrix" / "experts.dat"


@pytest.mark.parametrize("path", [GGUF, DAT])
def test_importance_is_the_mean_square_of_the_input(path):
    imatrix = read_imatrix(path)
    assert_close(imatrix["blk.0.attn_q.weight"], (np.arange(1, 33) / 8) ** 2, rtol=1e-4)
    assert imatrix["blk.0.ffn_down_exps.weight"].reshape(4, 64)[3].tolist() == [1] * 64


def test_both_formats_hold_the_same():
    new, old = read_imatrix(GGUF), read_imatrix(DAT)
    assert new.keys() == old.keys()
    for name in new:
        assert new[name].dtype == old[name].dtype == np.float32
        assert_close(old[name], new[name], rtol=1e-6)


def test_an_entry_is_matched_to_its_tensor(tmp_path):
    shapes = {"blk.0.ffn_down_exps.weight": (4, 2, 64), "blk.0.attn_q.weight": (2, 64), "x": (2, 2)}
    write_gguf(tmp_path / "m.gguf", {name: np.ones(s, np.float32) for name, s in shapes.items()})
    experts, too_wide, absent = kb.load(tmp_path / "m.gguf").tensors.values()
    imatrix = read_imatrix(DAT)
    assert importance_for(imatrix, experts).shape == (4, 64)
    assert importance_for(imatrix, absent) is None
    with pytest.raises(kb.KernelbookError, match=r"32 values.*another model"):
        importance_for(imatrix, too_wide)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (DAT.read_bytes()[:300], "cut short"),
        (GGUF.read_bytes()[:-700], "cut short"),
        ((DATA / "gguf" / "q2_0.gguf").read_bytes(), "not an importance matrix"),
        (DAT.read_bytes()[:35] + b"\xff" * 8 + DAT.read_bytes()[43:], "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_by_name(tmp_path, content, cause):
    (tmp_path / "imatrix").write_bytes(content)
    with pytest.raises(kb.KernelbookError, match=cause):
        read_imatrix(tmp_path / "imatrix")
