import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from packaging.requirements import Requirement

from kernelbook.cli.main import main
from kernelbook.core.backends import BACKENDS
from kernelbook.jit import cpu

ROOT = Path(__file__).parents[2]


def doctor(monkeypatch, **pretended):
    real = metadata.version

    def version(name):
        if pretended.get(name, "") is None:
            raise metadata.PackageNotFoundError(name)
        return pretended.get(name) or real(name)

    monkeypatch.setattr(metadata, "version", version)
    return CliRunner().invoke(main, ["doctor"])


def test_it_reports_versions_the_processor_and_every_backend(monkeypatch):
    result = doctor(monkeypatch)
    assert result.exit_code == 0
    for text in (np.__version__, cpu.name(), cpu.instruction_set(), *BACKENDS):
        assert text in result.output


def test_a_missing_extra_says_what_to_install_and_is_no_failure(monkeypatch):
    result = doctor(monkeypatch, requests=None)
    [line] = [line for line in result.output.splitlines() if line.startswith("  hub ")]
    assert 'missing  pip install "requests>=' in line
    assert result.exit_code == 0


def test_a_missing_or_old_requirement_is_a_failure(monkeypatch):
    result = doctor(monkeypatch, plotly="1.0", anywidget=None)
    assert "1.0, but needs >=" in result.output
    assert all(f'"{name}>=' in result.output.splitlines()[-1] for name in ("plotly", "anywidget"))
    assert result.exit_code == 1


def test_the_conda_environment_has_every_requirement():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    listed = (ROOT / "environment.yml").read_text("utf-8").replace("matplotlib-base", "matplotlib")
    for requirement in map(Requirement, project["dependencies"]):
        assert f"  - {requirement.name}{requirement.specifier}\n" in listed
