import json
import shutil
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from gguf import GGMLQuantizationType, quants

from kernelbook.cli.main import main
from kernelbook.quant.debug import decode_wrongly, vectors
from tests.support import assert_same_bits, missing


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, **options):
    return CliRunner().invoke(main, arguments, **options)


def test_vectors_agree_with_gguf_and_with_each_other():
    assert run("vectors", "q4_k", "-o", "new/folder").exit_code == 0
    blocks, expected = (np.load(f"new/folder/q4_k_{n}.npy") for n in ("blocks", "expected"))
    assert_same_bits(expected, quants.dequantize(blocks, GGMLQuantizationType.Q4_K))
    assert np.fromfile("new/folder/q4_k_blocks.bin", "u1").tobytes() == blocks.tobytes()
    assert run("diagnose", "Q4_K", "new/folder/q4_k_expected.f32").output.startswith("Exact")


def test_the_c_header_compiles_to_the_same_values(tmp_path):
    if not (compiler := shutil.which("cc")):
        missing("needs a C compiler")
    run("vectors", "MXFP4", "--as", "c")
    (tmp_path / "dump.c").write_text(
        '#include <stdio.h>\n#include "mxfp4_vectors.h"\nint main(void) {'
        'for (int b = 0; b < MXFP4_VECTORS_COUNT; b++) for (int i = 0; i < 32; i++) printf("%.9g,",'
        "mxfp4_expected[b][i]); return mxfp4_blocks[0][0] != 128; }"
    )
    subprocess.run([compiler, "-Wall", "-Werror", "dump.c", "-o", "dump"], check=True)
    printed = subprocess.run([tmp_path / "dump"], capture_output=True, check=True).stdout
    assert run("diagnose", "MXFP4", "-", input=printed).output.startswith("Exact")


def test_vectors_never_replace_another_file(tmp_path):
    (tmp_path / "q4_0_vectors.h").write_text("mine")
    assert "--force" in run("vectors", "Q4_0").output
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert run("vectors", "Q4_0", "--force").exit_code == run("vectors", "Q4_0").exit_code == 0


def test_a_mistake_sets_the_exit_status_and_is_drawn(tmp_path):
    w = vectors("Q5_0").weights[1:4]
    w.data.tofile("blocks.bin")
    np.savetxt("out.txt", decode_wrongly(w, "top_bits_dropped"))
    options = ["--blocks", "blocks.bin", "--json", "--picture", "out.svg"]
    result = run("diagnose", "Q5_0", "out.txt", *options)
    assert (result.exit_code, json.loads(result.output)["mistakes"]) == (3, ["top_bits_dropped"])
    assert (tmp_path / "out.svg").stat().st_size
    assert "144-byte Q4_K" in run("diagnose", "Q4_K", "out.txt", *options).output
    assert "Cannot read absent" in run("diagnose", "Q4_K", "absent").output
