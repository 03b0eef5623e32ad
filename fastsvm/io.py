"""LIBSVM's data files and models."""

from fastsvm._exchange.libsvm_models import load_libsvm_model, save_libsvm_model
from fastsvm._files.data import iter_libsvm, read_libsvm, write_libsvm
from fastsvm._files.streams import FormatError

__all__ = [
    "FormatError",
    "iter_libsvm",
    "load_libsvm_model",
    "read_libsvm",
    "save_libsvm_model",
    "write_libsvm",
]
