"""Compile the Cython core.

FASTSVM_CHECKED=1 builds with bounds checks.
FASTSVM_BUILD_SIMD=avx2 builds the vector loops for that instruction set alone.
"""

import gc
import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

CHECKED = os.environ.get("FASTSVM_CHECKED") == "1"
MSVC, MACOS = sys.platform == "win32", sys.platform == "darwin"
PACKAGE = Path("fastsvm")
# Cython does not notice a change of directives, so each kind of build has its own folder.
GENERATED = Path("build", "checked" if CHECKED else "release")

# Cython's support for memoryviews, which would otherwise be compiled again in every module.
SHARED = "fastsvm._runtime._cyutility"

# The last two let loops with comparisons vectorise. Unlike fast-math, they change no result.
OPTIMISE = ["/O2"] if MSVC else ["-O3", "-g0", "-fno-trapping-math", "-fno-math-errno"]
# Without these, the sums of the kernel loops do not stay in vector registers. A compiler gets the
# set that it accepts: the first is GCC's and the second Clang's.
KEEP_REGISTERS = [
    ["-fno-loop-unroll-and-jam", "-fno-tree-loop-distribute-patterns", "-fno-schedule-insns"],
    ["-mllvm", "-unroll-threshold=4000", "-ffp-contract=fast"],
]

AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mprefer-vector-width=512"]
# On macOS, ARCHFLAGS overrides the architectures that Python was built for, which may be two.
TARGET = (MACOS and os.environ.get("ARCHFLAGS")) or sysconfig.get_platform()
# The arm64 half of a universal build would refuse those flags, and never loads those modules.
X86_ONLY = ["-arch", "x86_64"] if MACOS else []
INSTRUCTION_SETS = {"baseline": ([], 16)}  # Flags, and bytes in a vector register.
if any(name in TARGET for name in ("x86_64", "amd64", "universal2")):
    INSTRUCTION_SETS["avx2"] = (["/arch:AVX2"] if MSVC else AVX2, 32)
    INSTRUCTION_SETS["avx512"] = (["/arch:AVX512"] if MSVC else AVX512, 64)
if only := os.environ.get("FASTSVM_BUILD_SIMD"):
    if only not in INSTRUCTION_SETS:
        sys.exit(f"FASTSVM_BUILD_SIMD={only!r} is not one of {list(INSTRUCTION_SETS)}.")
    INSTRUCTION_SETS = {only: INSTRUCTION_SETS[only]}

# Cython's trees of nodes live long, so frequent collections find little. Its workers inherit this.
gc.set_threshold(200_000)


def module_name(path: Path) -> str:
    return ".".join(path.with_suffix("").parts)


def extensions() -> list[Extension]:
    """One module for each Cython source, and in a simd folder one for each instruction set."""
    modules = [
        Extension(module_name(path), [str(path)], extra_compile_args=[*OPTIMISE])
        for path in sorted(PACKAGE.glob("*/*.pyx"))
    ]
    modules.append(Extension(SHARED, [], extra_compile_args=[*OPTIMISE]))
    GENERATED.mkdir(parents=True, exist_ok=True)
    for path in sorted(PACKAGE.glob("*/simd/*.pyx")):
        for name, (flags, vector_bytes) in INSTRUCTION_SETS.items():
            copy = shutil.copy2(path, GENERATED / f"{path.stem}_{name}.pyx")
            architecture = X86_ONLY if flags else []
            modules.append(
                Extension(
                    f"{module_name(path)}_{name}",
                    [str(copy)],
                    extra_compile_args=OPTIMISE + flags + architecture,
                    extra_link_args=[*architecture],
                    define_macros=[("VECTOR_BYTES", str(vector_bytes))],
                )
            )
    return modules


class BuildWithProbes(build_ext):
    def build_extensions(self) -> None:
        tuning = [] if MSVC else next(filter(self.accepts, KEEP_REGISTERS), [])
        for module in self.extensions:
            module.extra_compile_args += tuning
        # The longest first, so that no core is left with one at the end.
        self.extensions.sort(key=lambda module: -os.path.getsize(module.sources[0]))
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def accepts(self, flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("int main(void) { return 0; }\n")
            try:
                self.compiler.compile([str(probe)], folder, extra_postargs=flags)
            except CCompilerError:
                return False
        return True


if __name__ == "__main__":  # Cython's worker processes may import this file.
    setup(
        ext_modules=cythonize(
            extensions(),
            build_dir=str(GENERATED / "c"),
            include_path=["."],
            nthreads=os.cpu_count(),
            shared_utility_qualified_name=SHARED,
            compiler_directives={
                "language_level": 3,
                "boundscheck": CHECKED,
                "initializedcheck": CHECKED,
                "wraparound": False,
                "cdivision": True,
                "cpow": True,
                "auto_pickle": False,
            },
        ),
        cmdclass={"build_ext": BuildWithProbes},
        options={"build": {"build_base": str(GENERATED)}},
    )
