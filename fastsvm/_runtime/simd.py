"""Each source in a `simd` folder is built once per instruction set, and `load` picks the build."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

# NumPy 2.4 names x86-64 levels; older versions name features.
_REQUIRES: dict[str, list[set[str]]] = {
    "avx512": [{"X86_V4"}, {"AVX512_SKX"}],
    "avx2": [{"X86_V3"}, {"AVX2", "FMA3"}],
    "baseline": [set()],
}


def available() -> list[str]:
    """The instruction sets that were built and that this CPU runs, fastest first."""
    report: Any = np.show_config(mode="dicts").get("SIMD Extensions", {})
    features = {*report.get("baseline", ()), *report.get("found", ())}
    return [
        name
        for name, alternatives in _REQUIRES.items()
        if any(needed <= features for needed in alternatives)
        and find_spec(f"fastsvm._kernels.simd.kernel_loops_{name}")
    ]


def _choose() -> str:
    choices = available()
    if not choices:
        raise ImportError(
            "fastsvm's compiled modules are missing. If Python was started in a source checkout, "
            "its fastsvm/ folder hides the installed package: start Python in another folder, or "
            "build in place with `pip install -e .`."
        )
    name = os.environ.get("FASTSVM_SIMD") or choices[0]
    if name not in choices:
        raise ImportError(f"FASTSVM_SIMD={name!r} cannot be used here; choose from {choices}.")
    return name


INSTRUCTION_SET = _choose()


def load(name: str) -> ModuleType:
    """The build of the module `fastsvm.<name>` for the instruction set in use."""
    return import_module(f"fastsvm.{name}_{INSTRUCTION_SET}")
