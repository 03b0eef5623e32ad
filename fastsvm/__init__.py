"""Support vector machines with scikit-learn's API: the same optimum, many times sooner."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from fastsvm._runtime import simd as _simd  # noqa: F401  (first, to explain an unbuilt checkout)

# isort: split
from fastsvm._runtime import parallel as _parallel  # noqa: F401  (shows the pool to threadpoolctl)
from fastsvm._version import __version__ as __version__

# Importing scikit-learn takes longer than many a fit, and the command line does without it.
_NAMES = {
    "_estimators.classifiers": ("SVC", "NuSVC"),
    "_estimators.regressors": ("SVR", "NuSVR"),
    "_estimators.novelty": ("OneClassSVM", "SVDD"),
    "_estimators.linear": ("LinearSVC", "LinearSVR", "l1_min_c"),
    "_estimators.nystroem": ("NystroemSVC", "NystroemSVR"),
    "_estimators.tunable_kernel": ("TunableKernel", "kernel"),
    "_exchange.compare": ("Comparison", "compare_with_sklearn"),
    "_exchange.conversion": ("from_sklearn", "to_sklearn"),
    "_exchange.onnx_export": ("to_onnx",),
    "_exchange.patch": ("patch_sklearn", "unpatch_sklearn"),
    "_exchange.storage": ("load", "save"),
    "_search.grid": ("GridSearchCV",),
    "_search.permutations": ("permutation_test_score",),
    "_search.randomized": ("RandomizedSearchCV",),
    "_search.validation": ("cross_val_predict", "cross_val_score", "cross_validate"),
    "_show_versions": ("show_versions",),
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}
_SUBMODULES = ("cluster", "io", "plot", "textbook")

if TYPE_CHECKING:
    from fastsvm._estimators.classifiers import SVC as SVC
    from fastsvm._estimators.classifiers import NuSVC as NuSVC
    from fastsvm._estimators.linear import LinearSVC as LinearSVC
    from fastsvm._estimators.linear import LinearSVR as LinearSVR
    from fastsvm._estimators.linear import l1_min_c as l1_min_c
    from fastsvm._estimators.novelty import SVDD as SVDD
    from fastsvm._estimators.novelty import OneClassSVM as OneClassSVM
    from fastsvm._estimators.nystroem import NystroemSVC as NystroemSVC
    from fastsvm._estimators.nystroem import NystroemSVR as NystroemSVR
    from fastsvm._estimators.regressors import SVR as SVR
    from fastsvm._estimators.regressors import NuSVR as NuSVR
    from fastsvm._estimators.tunable_kernel import TunableKernel as TunableKernel
    from fastsvm._estimators.tunable_kernel import kernel as kernel
    from fastsvm._exchange.compare import Comparison as Comparison
    from fastsvm._exchange.compare import compare_with_sklearn as compare_with_sklearn
    from fastsvm._exchange.conversion import from_sklearn as from_sklearn
    from fastsvm._exchange.conversion import to_sklearn as to_sklearn
    from fastsvm._exchange.onnx_export import to_onnx as to_onnx
    from fastsvm._exchange.patch import patch_sklearn as patch_sklearn
    from fastsvm._exchange.patch import unpatch_sklearn as unpatch_sklearn
    from fastsvm._exchange.storage import load as load
    from fastsvm._exchange.storage import save as save
    from fastsvm._search.grid import GridSearchCV as GridSearchCV
    from fastsvm._search.permutations import permutation_test_score as permutation_test_score
    from fastsvm._search.randomized import RandomizedSearchCV as RandomizedSearchCV
    from fastsvm._search.validation import cross_val_predict as cross_val_predict
    from fastsvm._search.validation import cross_val_score as cross_val_score
    from fastsvm._search.validation import cross_validate as cross_validate
    from fastsvm._show_versions import show_versions as show_versions
else:
    __all__ = [*sorted(_MODULE_OF), "__version__"]

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return _import_module(f"fastsvm.{name}")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'fastsvm' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(f"fastsvm.{_MODULE_OF[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__]  # help() loads whatever is listed, and `plot` needs an extra.
