import os
import subprocess
import sys
from pathlib import Path

import pytest

import fastsvm
from fastsvm._runtime import simd


def run_python(*arguments, **environment):
    path = os.pathsep.join(filter(None, sys.path))
    return subprocess.run(
        [sys.executable, "-P", *arguments],
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize("name", [n for n in simd.available() if n != simd.INSTRUCTION_SET])
def test_the_other_instruction_sets_pass_too(name):
    shown = run_python("-c", "import fastsvm; fastsvm.show_versions()", FASTSVM_SIMD=name)
    assert f"instruction set: {name}" in shown.stdout
    tests = Path(__file__).parents[1]
    files = [tests / "kernels" / "test_evaluators.py", tests / "dual" / "test_optimality.py"]
    run = run_python("-m", "pytest", "-q", *files, "-k", "evaluators or random", FASTSVM_SIMD=name)
    assert run.returncode == 0, run.stdout


def test_an_unknown_instruction_set_is_refused():
    assert "choose from" in run_python("-c", "import fastsvm", FASTSVM_SIMD="mmx").stderr


def test_an_unbuilt_checkout_says_what_to_do(tmp_path):
    package = Path(fastsvm.__file__).parent
    for source in package.rglob("*.py"):
        copy = tmp_path / "fastsvm" / source.relative_to(package)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source.read_bytes())
    assert "pip install -e ." in run_python("-c", "import fastsvm", PYTHONPATH=str(tmp_path)).stderr
