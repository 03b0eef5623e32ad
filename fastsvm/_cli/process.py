"""The command as a process: a quick start, its standard streams, and signals."""

import gc
import os
import signal
import sys
from importlib import import_module
from importlib.util import LazyLoader, find_spec, module_from_spec
from types import ModuleType

import numpy as np

# SciPy's `from numpy import *` would load these, which slows a short run.
_UNUSED_IN_NUMPY = ("f2py", "polynomial", "testing")


def _load_on_first_use(package: ModuleType, name: str) -> None:
    spec = find_spec(f"{package.__name__}.{name}")
    if spec and spec.loader and spec.name not in sys.modules:
        spec.loader = LazyLoader(spec.loader)
        module = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(package, name, module)


def prepare() -> None:
    """Changes that suit only a process that is the command's own."""
    for name in _UNUSED_IN_NUMPY:
        _load_on_first_use(np, name)
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # The caller closed it.
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    # Ending by an exception removes a half-written file. What nohup ignores stays ignored.
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))


def import_quickly(name: str) -> ModuleType:
    """Imports leave no garbage, and looking for it, then and at exit, is a tenth of a short run."""
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
            gc.freeze()
        finally:
            gc.enable()
    return sys.modules[name]


def drop_unwritten_output() -> None:
    """Otherwise Python would try again as it exits, and print a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def end_by_interrupt() -> None:
    """A shell leaves its loop only if the signal is what ends us."""
    if os.name == "posix":
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
