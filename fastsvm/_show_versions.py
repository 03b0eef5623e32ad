"""What a bug report or a benchmark should say about its machine."""

import platform
from importlib import import_module
from importlib.metadata import version

from threadpoolctl import threadpool_info

from fastsvm._runtime import simd
from fastsvm._runtime.parallel import thread_count
from fastsvm._version import __version__


def show_versions() -> None:
    """Print the instruction set and threads in use, and the versions of fastsvm's dependencies."""
    import_module("scipy.linalg")  # threadpoolctl sees only the libraries that are loaded.
    facts = {
        "fastsvm": __version__,
        "instruction set": f"{simd.INSTRUCTION_SET} (available: {', '.join(simd.available())})",
        "default threads": thread_count(None),
        "BLAS": "; ".join(
            f"{pool['internal_api']} {pool['version']}"
            for pool in threadpool_info()
            if pool["user_api"] == "blas"
        ),
        "Python": platform.python_version(),
        "platform": platform.platform(),
    }
    facts |= {name: version(name) for name in ("numpy", "scipy", "scikit-learn")}
    for name, value in facts.items():
        print(f"{name:>15}: {value}")
