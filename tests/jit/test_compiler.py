import os
import shutil
import subprocess
import sys

from kernelbook.core.paths import PACKAGE

HELPERS = """
from kernelbook.jit.compiler import helper
BONUS = {bonus}
@helper
def add_bonus(x):
    return x + BONUS
"""
KERNELS = """
import sys
from kernelbook.jit import trial_helpers
from kernelbook.jit.compiler import helper, kernel
def make(factor):
    @helper
    def scaled(x):
        return x * factor
    @kernel(int)
    def run(x):
        return trial_helpers.add_bonus(scaled(x))
    return run
for run in map(make, map(int, sys.argv[1:])):
    print(run(10), "cached" if run.compile().stats.cache_hits else "compiled")
"""


def test_the_cache_tells_closures_apart_and_notices_an_edited_helper(tmp_path):
    package = tmp_path / "kernelbook"
    for part in ("core", "jit"):
        shutil.copytree(PACKAGE / part, package / part)
    (package / "__init__.py").touch()
    (package / "jit" / "trial.py").write_text(KERNELS)
    env = os.environ | {"KERNELBOOK_CACHE": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}

    def run(bonus, *factors):
        (package / "jit" / "trial_helpers.py").write_text(HELPERS.format(bonus=bonus))
        command = [sys.executable, "-B", "-m", "kernelbook.jit.trial", *factors]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).splitlines()

    assert run(1, "2") == ["21 compiled"]
    assert run(1, "3") == ["31 compiled"]
    assert run(1, "2", "3") == ["21 cached", "31 cached"]
    assert run(5, "2") == ["25 compiled"]
