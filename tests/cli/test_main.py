import subprocess
import sys

import pytest
from click.testing import CliRunner

import kernelbook as kb
from kernelbook.cli import commands
from kernelbook.cli.main import main

FAILING = """
import click
from kernelbook import KernelbookError

@click.command()
def command():
    raise KernelbookError("first\\nsecond \\x1b[2J")
"""


def test_a_new_file_is_a_new_command_and_its_error_is_one_line(tmp_path, monkeypatch):
    (tmp_path / "fall_over.py").write_text(FAILING)
    monkeypatch.setattr(commands, "__path__", [str(tmp_path)])
    assert "fall-over" in CliRunner().invoke(main, ["--help"]).output
    result = CliRunner().invoke(main, ["fall-over"])
    assert (result.exit_code, result.output) == (1, "Error: first second \\x1b[2J\n")


@pytest.mark.parametrize("name", ["nothing", "__init__", "..main"])
def test_an_unknown_command(name):
    result = CliRunner().invoke(main, [name])
    assert result.exit_code == 2
    assert "No such command" in result.output


def test_version():
    assert kb.__version__ in CliRunner().invoke(main, ["--version"]).output


def test_help_lists_the_commands_without_slow_imports():
    command = [sys.executable, "-X", "importtime", "-m", "kernelbook", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(f"\n  {name} " in result.stdout for name in ("doctor", "inspect", "lab"))
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "jupyterlab", "matplotlib"}
