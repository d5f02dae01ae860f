import json

import numpy as np
import pytest
from click.testing import CliRunner

from kernelbook.cli.main import main
from kernelbook.files import write_gguf
from tests.files import building as b
from tests.support import recording

FILE = b.GGUF / "all_types.gguf"
EXPECTED = recording("gguf", "all_types.npz")


def inspect(*arguments, status=0):
    result = CliRunner().invoke(main, ["inspect", *map(str, arguments)], color=True)
    assert result.exit_code == status, result.output
    return result.output


def as_json(*arguments):
    return json.loads(inspect(*arguments, "--json"), parse_constant=pytest.fail)


def test_the_listing():
    lines = [" ".join(line.split()) for line in inspect(FILE).splitlines()]
    assert "t.q4_k Q4_K 2 × 512 576 B" in lines
    assert "general.name Grüße, 世界 🦙" in lines
    assert any(line.startswith("Q4_K 1 1,024 576 B") and line.endswith("4.50") for line in lines)


def test_the_listing_as_json():
    facts = as_json(FILE)
    entries = json.loads(EXPECTED["metadata_json"].item())
    assert facts["metadata"] == {entry["key"]: entry["value"] for entry in entries}
    assert [tensor["offset"] for tensor in facts["tensors"]] == EXPECTED["offsets"].tolist()


def test_a_weight_of_every_type():
    for i, name in enumerate(EXPECTED["names"]):
        values = EXPECTED[f"values_{i}"]
        index = [length - 1 for length in values.shape]
        facts = as_json(FILE, name, "--index", ",".join(map(str, index)))
        assert (facts["index"], facts["value"]) == (index, values.flat[-1].item())
        assert FILE.read_bytes()[facts["block_offset"] :].hex().startswith(facts["block_bytes"])


def test_a_weight_is_worked_out():
    text = inspect(FILE, "t.q4_k", "-i", 512 + 137)
    assert "Weight [1, 137] is" in text
    assert "weight 137 of block 2" in text
    fields = as_json(FILE, "t.q4_k", "-i", 137)["fields"]
    assert sum(len(field["bits"]) for field in fields) == 48
    assert all(f"  {field['name']} = {field['formula']}" in text for field in fields)


def test_text_from_a_file_cannot_steer_the_terminal(tmp_path):
    name, path = "\x1b]0;x\x07\x9b2J\r\n\u202e\x7f\udcff", tmp_path / "m.gguf"
    write_gguf(path, {name: np.float32([np.nan])}, metadata={name: name, "k": [name], "n": np.inf})
    outputs = [inspect(path, *more) for more in ([], ["--json"], [name], [name, "--json"])]
    for output in [*outputs, inspect(path, name[:-1], status=1)]:
        for ours in ("\x1b[0m", "\x1b[1m", "\x1b[2m", "\n"):
            output = output.replace(ours, "")
        assert output.isprintable()
    assert as_json(path)["metadata"] == {name: name, "k": [name], "n": "inf"}
    assert as_json(path, name)["value"] == "nan"


def test_a_file_cut_short_is_listed_with_its_problem(tmp_path):
    path = b.save(tmp_path, FILE.read_bytes()[:6000])
    assert "expected 13,238" in inspect(path)
    assert "expected 13,238" in inspect(path, "t.q6_k", status=1)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["t.q4k"], 1, "Did you mean 't.q4_k'"),
        (["t.q4_k", "-i", "2,0"], 1, "out of range"),
        (["t.q4_k", "-i", "0,0,0"], 1, "needs 2 indices"),
        (["t.q4_k", "-i", "x"], 2, "whole numbers"),
        (["-i", "1"], 2, "needs a TENSOR"),
    ],
)
def test_mistakes(arguments, status, message):
    assert message in inspect(FILE, *arguments, status=status)
