"""safetensors, .npy, folders, and files that are not models."""

import json
import pickle
import struct

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import kernelbook as kb
from tests.files import building as b

X = np.arange(-6, 6).reshape(3, 4)
INDEX = "model.safetensors.index.json"
SHARDS = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]


def refused(path, message):
    with pytest.raises(kb.KernelbookError, match=message):
        kb.load(path)


def test_safetensors_of_every_type(tmp_path):
    kinds = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
    arrays = {kind: X.astype(kind) for kind in kinds}
    arrays |= {"scalar": np.array(2, "f4"), "empty": np.zeros((0, 3), "f4")}
    narrow = {name: X.astype(getattr(ml_dtypes, name)) for name in ("bfloat16", "float8_e4m3fn")}
    save_file(arrays | narrow, tmp_path / "m.safetensors", {"format": "np"})
    model = kb.load(tmp_path / "m.safetensors")
    assert model.metadata == {"format": "np"}
    assert [model.tensors[name].type for name in narrow] == ["BF16", "F8_E4M3"]
    for name, array in (arrays | dict.fromkeys(narrow, X.astype("f4"))).items():
        np.testing.assert_array_equal(model.tensors[name].to_numpy(), array, strict=True)


def entry(shape, start, stop, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}


def test_safetensors_come_in_file_order_and_fail_one_by_one(tmp_path):
    entries = {
        "cut": entry([4], 12, 28),
        "wrong size": entry([2], 8, 12),
        "unknown": entry([8], 4, 8, "F4"),
        "good": entry([1], 0, 4),
    }
    data = b.safetensors(entries, struct.pack("<4f", 5, 0, 0, 0))
    tensors = kb.load(b.save(tmp_path, data)).tensors
    assert list(tensors) == list(entries)[::-1]
    assert tensors["good"][0] == 5
    assert f"expected {len(data) + 12}" in tensors["cut"].problem
    assert "does not match" in tensors["wrong size"].problem
    assert "type F4" in tensors["unknown"].problem


@pytest.fixture
def sharded(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for name, shard in zip("ab", SHARDS, strict=True):
        save_file({name: X + ord(name)}, folder / shard)
    write_index(folder, dict(zip("ab", SHARDS, strict=True)))
    return folder


def write_index(folder, homes):
    (folder / INDEX).write_text(json.dumps({"metadata": {"total_size": 192}, "weight_map": homes}))


def test_a_sharded_folder(sharded):
    for path in (sharded, sharded / INDEX):
        model = kb.load(path)
        assert model.metadata == {"total_size": 192}
        assert [t[0, 0] for t in model.tensors.values()] == [91, 92]
    write_index(sharded, {"a": SHARDS[0], "c": SHARDS[1]})
    refused(sharded, "puts tensor 'c' in")
    (sharded / INDEX).unlink()
    assert list(kb.load(sharded).tensors) == ["a", "b"]
    (sharded / SHARDS[0]).unlink()
    refused(sharded, f"{SHARDS[0]} is missing")


@pytest.mark.parametrize(
    "name", ["../o", "{outside}", "..\\o", "C:o", "..", "", "a\0", "x/../../o"]
)
def test_a_shard_name_cannot_leave_the_folder(sharded, name):
    save_file({"a": X}, sharded.parent / "o")
    write_index(sharded, {"a": name.format(outside=sharded.parent / "o")})
    refused(sharded, "not a plain file name")


def test_a_folder_of_links_as_in_the_hub_cache(sharded, tmp_path):
    (tmp_path / "snapshot").mkdir()
    for number, file in enumerate(sorted(sharded.iterdir())):
        try:
            (tmp_path / "snapshot" / file.name).symlink_to(file.rename(sharded / str(number)))
        except OSError:
            pytest.skip("this account cannot make links")
    assert list(kb.load(tmp_path / "snapshot" / INDEX).tensors) == ["a", "b"]


def test_a_folder_must_hold_one_model(tmp_path):
    b.save(tmp_path, b"", "pytorch_model.bin")
    refused(tmp_path, "holds no GGUF.*pickles")
    b.save(tmp_path, b.gguf(), "a.gguf")
    b.save(tmp_path, b"", "._a.gguf")
    assert kb.load(tmp_path).container == "GGUF"
    b.save(tmp_path, b.gguf(), "b.gguf")
    refused(tmp_path, "Name one: a.gguf, b.gguf")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy(tmp_path, version):
    with (tmp_path / "w.npy").open("wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(X, "f4"), version)
    tensor = kb.load(tmp_path / "w.npy").tensors["w"]
    np.testing.assert_array_equal(tensor.to_numpy(), X.astype("f4"), strict=True)
    assert struct.unpack_from("<f", (tmp_path / "w.npy").read_bytes(), tensor.offset_of(7)) == (1,)


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.array([{}]), "pickled"), (np.array(["a"]), "not real"), (np.ones(1, "c8"), "not real")],
)
def test_npy_that_holds_no_weights(tmp_path, array, message):
    np.save(tmp_path / "w.npy", array)
    refused(tmp_path / "w.npy", message)


NOT_MODELS = {
    "Git LFS pointer, not the 1,234-byte": b"version https://git-lfs.github.com/spec/v1\nsize 1234",
    "HTML web page": b"\n<!DOCTYPE html><html></html>",
    "is empty": b"",
    "Python pickle": pickle.dumps({"a": 1}),
    "zip archive": b"PK\x03\x04" + bytes(40),
    "before GGUF": b"tjgg\x03\0\0\0",
    "compressed": b"\x1f\x8b\x08",
    "all zeros": bytes(100),
    "starts with 'Entry not found.x1b'": b"Entry not found\x1b",
    "is JSON, not a model.*Invalid token": b'{"error": "Invalid token"}',
    "the limit is 100,000,000": struct.pack("<Q", 1 << 35) + b"{}",
    "cut short.*at least 1,008": struct.pack("<Q", 1000) + b"{}",
    "appears twice": b.safetensors(b'{"a": 1, "a": 2}'),
    "nested deeper": b.safetensors(b'{"__metadata__": {"a": %b}}' % (b"[" * 99 + b"]" * 99)),
    "damaged JSON": b.safetensors(b'{"a": ' + b"[" * 100_000),
    "impossible shape": b.safetensors({"a": entry([-1], 0, 0)}),
    "entry for tensor 'a'": b.safetensors({"a": entry([1], 4, 0)}),
    "header that is damaged": b"\x93NUMPY\x01\0\x04\0{'a:",
}


@pytest.mark.parametrize("message", NOT_MODELS)
def test_what_a_file_really_is(tmp_path, message):
    refused(b.save(tmp_path, NOT_MODELS[message]), message)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("no-such-file", "does not exist"),
        ("owner/repository", "use hf://owner/repository"),
        ("a\0b", "Cannot read|does not exist"),
        ("", "empty"),
        (3, "type int"),
    ],
)
def test_bad_paths(path, message):
    refused(path, message)
