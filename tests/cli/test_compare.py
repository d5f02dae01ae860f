import json

import numpy as np
import pytest
from click.testing import CliRunner

from kernelbook.cli.main import main
from kernelbook.files import write_gguf
from tests.support import DATA

Q, DOWN = "blk.0.attn_q.weight", "blk.0.ffn_down.weight"
IMATRIX = str(DATA / "imatrix" / "experts.dat")


@pytest.fixture(autouse=True)
def _model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    shapes = {Q: (8, 32), DOWN: (2, 256), "output_norm.weight": (32,)}
    write_gguf("m.gguf", {name: rng.standard_normal(s, np.float32) for name, s in shapes.items()})
    np.save("x.npy", rng.normal(size=(2, 5, 32)))


def run(*arguments):
    return CliRunner().invoke(main, ["compare", *arguments])


def test_the_whole_model_counts_the_fallback():
    result = json.loads(run("m.gguf", Q, "--formats", "q8_0,q4_k", "--json").output)
    assert [row["format"] for row in result["rows"]] == ["Q8_0"]
    assert result["whole_model"]["Q4_K"]["nbytes"] == 8 * 22 + 2 * 144 + 32 * 4
    assert "32% as Q5_0" in run("m.gguf", Q, "--formats", "q8_0,q4_k").output


def test_with_an_imatrix_every_token_is_held_out():
    options = ["m.gguf", Q, "--formats", "Q4_0", "--activations", "x.npy"]
    assert "on 5 tokens" in run(*options).output
    assert "on 10 tokens" in run(*options, "--imatrix", IMATRIX).output


def test_the_sample_has_activations_and_a_chart(tmp_path):
    assert "output error" in run("sample", "--formats", "Q4_0", "--chart", "c.svg").output
    assert (tmp_path / "c.svg").stat().st_size


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["m.gguf"], "one must be named"),
        (["m.gguf", DOWN, "--imatrix", IMATRIX], "no entry"),
        (["m.gguf", DOWN, "--activations", "x.npy"], "[tokens, 256]"),
        (["m.gguf", Q, "--formats", "Q4K"], "Q4_K"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    result = run(*arguments)
    assert result.exit_code == 1
    assert cause in result.output
