"""Each source in a `simd` folder is built once per instruction set, and `load` picks the build."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def _bits(*positions: int) -> int:
    return sum(1 << position for position in positions)


# The bits needed in each of `cpu.feature_words`. MSVC may use BMI with AVX2, and CD with AVX-512.
_FMA_AVX = _bits(12, 28)
_BMI1_AVX2_BMI2 = _bits(3, 5, 8)
_AVX512_F_DQ_CD_BW_VL = _bits(16, 17, 28, 30, 31)
_SAVES_256, _SAVES_512 = _bits(1, 2), _bits(1, 2, 5, 6, 7)
_REQUIRES = {
    "avx512": (_FMA_AVX, _BMI1_AVX2_BMI2 | _AVX512_F_DQ_CD_BW_VL, _SAVES_512),
    "avx2": (_FMA_AVX, _BMI1_AVX2_BMI2, _SAVES_256),
    "baseline": (0, 0, 0),
}


def supported(words: tuple[int, int, int]) -> list[str]:
    """The instruction sets that a CPU with these feature words runs, fastest first."""
    return [
        name
        for name, needed in _REQUIRES.items()
        if all(word & bits == bits for word, bits in zip(words, needed, strict=True))
    ]


def available() -> list[str]:
    """The instruction sets that were built and that this CPU runs, fastest first."""
    if not find_spec("fastsvm._runtime.cpu"):
        return []
    from fastsvm._runtime.cpu import feature_words

    names = supported(feature_words())
    return [name for name in names if find_spec(f"fastsvm._kernels.simd.kernel_loops_{name}")]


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
