import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

import fastsvm
from fastsvm._runtime import cpu, simd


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
    if sys.platform == "linux":  # threadpoolctl does not know Apple's BLAS.
        assert "BLAS: \n" not in shown.stdout
    tests = Path(__file__).parents[1]
    files = [tests / "kernels" / "test_evaluators.py", tests / "dual" / "test_optimality.py"]
    run = run_python("-m", "pytest", "-q", *files, "-k", "evaluators or random", FASTSVM_SIMD=name)
    assert run.returncode == 0, run.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/cpuinfo")
def test_the_cpu_runs_what_linux_says_it_does():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    avx2 = {"avx", "fma", "avx2", "bmi1", "bmi2"}
    avx512 = avx2 | {f"avx512{part}" for part in ("f", "dq", "cd", "bw", "vl")}
    needs = {"avx512": avx512, "avx2": avx2} if platform.machine() == "x86_64" else {}
    expected = [name for name, needed in needs.items() if needed <= flags]
    assert simd.supported(cpu.feature_words()) == [*expected, "baseline"]


@pytest.mark.parametrize(
    ("words", "best"),
    [
        pytest.param((0x7FFEFBFF, 0xD39FFFFB, 0xE7), "avx512", id="AVX-512"),
        pytest.param((0x7FFEFBFF, 0xD39FFFFB, 0x07), "avx2", id="system saves 256 bits"),
        pytest.param((0x7FFEFBFF, 0xD39FFFFB, 0x03), "baseline", id="system saves 128 bits"),
        pytest.param((0x7FF8F3BF, 0x1C0D23AB, 0xE7), "avx2", id="AVX-512 without DQ, BW or VL"),
        pytest.param((0x7FBAE3FF, 0x00000281, 0x07), "baseline", id="AVX without AVX2"),
        pytest.param((0, 0, 0), "baseline", id="not x86"),
    ],
)
def test_an_instruction_set_needs_both_the_cpu_and_the_system(words, best):
    assert simd.supported(words)[0] == best


def test_an_unknown_instruction_set_is_refused():
    assert "choose from" in run_python("-c", "import fastsvm", FASTSVM_SIMD="mmx").stderr


def test_an_unbuilt_checkout_says_what_to_do(tmp_path):
    package = Path(fastsvm.__file__).parent
    for source in package.rglob("*.py"):
        copy = tmp_path / "fastsvm" / source.relative_to(package)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source.read_bytes())
    assert "pip install -e ." in run_python("-c", "import fastsvm", PYTHONPATH=str(tmp_path)).stderr
