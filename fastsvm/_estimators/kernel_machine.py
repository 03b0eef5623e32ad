"""What the kernel machines share: from parameters and X to a kernel, and from a fit to attributes.

A fitted estimator's state is plain arrays and numbers, so that pickles outlive changes to the
package's layout. The evaluator is rebuilt from that state.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
import sklearn
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastsvm._dual.trainer import Outcome, Settings
from fastsvm._estimators.base import ExpansionSVM
from fastsvm._estimators.callable_kernel import callable_matrix, count_rows, evaluate, take_rows
from fastsvm._estimators.parameters import KERNEL_RULES
from fastsvm._estimators.tunable_kernel import TunableKernel
from fastsvm._estimators.validation import check_samples
from fastsvm._kernels.matrices import FormulaMatrix, Kernel, KernelMatrix
from fastsvm._model.expansion import ColumnExpansion, Expansion, LinearExpansion
from fastsvm._model.prediction import (
    AnyWidthExpansion,
    build_expansion,
    decision_values,
    dense,
    expansion_weights,
    map_batches,
    solver_centre,
    uncentred,
)
from fastsvm._runtime.arrays import Floats, Indices
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.threads import Monitor
from fastsvm._train.training import Solution, kernel_matrix, solver_settings, why_unconverged


def _csr(*arguments: Any, **keywords: Any) -> Any:
    """A sparse array or matrix, whichever scikit-learn is set to return."""
    as_array = sklearn.get_config().get("sparse_interface") == "sparray"
    return (sp.csr_array if as_array else sp.csr_matrix)(*arguments, **keywords)


class KernelMachine(ExpansionSVM):
    _rules = KERNEL_RULES
    # Whether each problem's dual coefficients sum to zero.
    _balanced: ClassVar[bool] = True

    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    max_iter: int
    warm_start: bool
    n_jobs: int | None
    support_: Indices
    _n_support: Indices
    _centre: Floats | None
    # Only a model that was trained elsewhere has this. It holds what the model needs in order to
    # keep giving LIBSVM's answers: "order", "like_libsvm", "any_width", "first_index", "sigma"
    # and "density_marks", each where it applies.
    _imported: Mapping[str, Any] = MappingProxyType({})

    def _store_parameters(self, parameters: dict[str, Any]) -> None:
        self.__dict__.update(item for item in parameters.items() if item[0] != "self")

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as for any scikit-learn estimator."""
        kernel = params.get("kernel", self.kernel)
        if isinstance(kernel, TunableKernel) and any(key.startswith("kernel__") for key in params):
            params["kernel"] = kernel()  # Other estimators may be using the same object.
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        tags.input_tags.positive_only = self.kernel == "chi2"
        return tags

    @property
    def n_support_(self) -> Indices:
        """The number of support vectors, for each class if there are classes."""
        check_is_fitted(self)
        return self._n_support

    @property
    def coef_(self) -> Any:
        """The weight of each feature. It is read-only, and exists only with a linear kernel."""
        expansion = getattr(self, "_expansion", None)
        if isinstance(expansion, AnyWidthExpansion):
            expansion = expansion.own
        if self.kernel != "linear" or not isinstance(expansion, LinearExpansion):
            raise AttributeError("coef_ is only available after fitting with a linear kernel")
        coef = expansion.coef()
        coef = _csr(coef) if sp.issparse(self.support_vectors_) else coef
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None, monitor: Monitor) -> str | None:
        X = self._check_X(X, self.kernel, reset=True)
        targets = self._prepare(y, sample_weight, count_rows(X))
        matrix = self._kernel_matrix(X)
        return self._store_solution(X, matrix, self._train(targets, matrix, monitor))

    # A search calls these three steps itself, to share the first two between its candidates.

    def _prepare(self, y: Any, sample_weight: ArrayLike | None, n_samples: int) -> tuple[Any, ...]:
        """Check y and the weights, and return them as `_train` takes them."""
        raise NotImplementedError

    def _train(self, targets: tuple[Any, ...], matrix: KernelMatrix, monitor: Monitor) -> Solution:
        raise NotImplementedError

    def _store_solution(self, X: Any, matrix: KernelMatrix, model: Solution) -> str | None:
        """Set the fitted attributes. If not converged, return the reason."""
        raise NotImplementedError

    def _check_X(self, X: Any, kernel: Any, *, reset: bool) -> Any:
        if callable(kernel):  # It may take anything with rows, such as a list of strings.
            for name in ("n_features_in_", "feature_names_in_") if reset else ():
                self.__dict__.pop(name, None)
            if count_rows(X) == 0:
                raise ValueError("X has 0 samples, and at least 1 is required.")
            return X.tocsr() if sp.issparse(X) else X
        if kernel == "precomputed" and sp.issparse(X):
            raise TypeError(
                "Sparse precomputed kernels are not supported. If X is from a LIBSVM file, read it "
                "with precomputed=True, which also drops its column of serial numbers."
            )
        X = check_samples(self, X, reset=reset)
        if kernel == "precomputed" and reset and X.shape[0] != X.shape[1]:
            raise ValueError(
                "Precomputed matrix must be a square matrix. "
                f"Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        if kernel == "precomputed" and not reset and self._imported.get("any_width"):
            needed = self.support_.max(initial=-1) + 1
            if X.shape[1] < needed:
                raise ValueError(
                    f"X has {X.shape[1]} columns, but training row {needed} is a support vector."
                )
        if kernel == "chi2" and X.min() < 0:
            raise ValueError("Negative values in data: the chi2 kernel needs X >= 0.")
        return X

    def _kernel_matrix(self, X: Any) -> KernelMatrix:
        if callable(self.kernel):
            return callable_matrix(self.kernel, X)
        kernel = Kernel(self.kernel, self.gamma, int(self.degree), float(self.coef0))
        return kernel_matrix(kernel, X, balanced=self._balanced)

    def _settings(self) -> Settings:
        return solver_settings(
            self.tol, self.max_iter, self.shrinking, self.cache_size, self.n_jobs
        )

    def _previous_solution(self, n_rows: int, n_samples: int) -> Floats | None:
        """With `warm_start`, the last `dual_coef_`, spread over the rows now being fitted."""
        if not (self.warm_start and hasattr(self, "dual_coef_")):
            return None
        if self.dual_coef_.shape[0] != n_rows:
            return None
        start, kept = np.zeros((n_rows, n_samples)), self.support_ < n_samples
        start[:, self.support_[kept]] = dense(self.dual_coef_)[:, kept]
        return start

    def _store_model(
        self,
        X: Any,
        matrix: KernelMatrix,
        support: Indices,
        dual_coef: Floats,
        intercept: Floats,
        n_support: Sequence[int] | Indices,
    ) -> None:
        n_samples = count_rows(X)
        index_type: Any = np.int32 if n_samples < 2**31 else np.int64
        self.shape_fit_ = getattr(X, "shape", (n_samples,))
        self.support_ = support.astype(index_type)
        self._n_support = np.array(n_support, dtype=index_type)
        self.dual_coef_, self.intercept_ = dual_coef, intercept
        # Later changes to the parameters must not change a fitted model.
        self._kernel = clone(self.kernel) if hasattr(self.kernel, "get_params") else self.kernel
        self._degree, self._coef0 = int(self.degree), float(self.coef0)
        self._gamma = matrix.gamma if isinstance(matrix, FormulaMatrix) else 0.0
        self._support_rows = take_rows(X, support) if callable(self.kernel) else None
        if not isinstance(matrix, FormulaMatrix):
            self.support_vectors_ = np.empty((0, 0))
        elif sp.issparse(X):
            self.support_vectors_ = _csr(X[support], dtype=np.float64)
            self.dual_coef_ = _csr(dual_coef)
        else:
            self.support_vectors_ = X.take(support, axis=0).astype(np.float64, copy=False)
        self._centre = solver_centre(matrix)
        self.__dict__.pop("_imported", None)
        self._expansion = self._build_expansion()
        if self._centre is not None:
            self.intercept_ = uncentred(intercept, self._expansion, self._centre)

    def _weights(self) -> Any:
        return expansion_weights(dense(self.dual_coef_), self._n_support)

    def _build_expansion(self) -> Expansion:
        weights = self._weights()
        if callable(self._kernel):
            return ColumnExpansion(
                partial(evaluate, self._kernel, right=self._support_rows), weights
            )
        kernel = Kernel(self._kernel, self._gamma, self._degree, self._coef0)
        if self._imported.get("any_width") and self._kernel != "precomputed":
            return AnyWidthExpansion(kernel, self.support_vectors_, weights)
        return build_expansion(kernel, self.support_vectors_, self.support_, weights, self._centre)

    def _store_outcomes(self, outcomes: Outcome, *, as_arrays: bool) -> str | None:
        """Record how each problem ended, and return the reason if any did not converge."""
        violation, stops, n_iter = outcomes.kkt_violation.copy(), outcomes.stop, outcomes.n_iter
        objective = outcomes.duality_gap - outcomes.dual_objective
        with np.errstate(divide="ignore"):
            margin = 2 / np.sqrt(np.maximum(outcomes.squared_norm, 0))
        n_iter = n_iter.astype(np.int32 if n_iter.max() < 2**31 else np.int64)
        self.objective_, self.dual_gap_, self.kkt_violation_, self.margin_, self.n_iter_ = (
            values if as_arrays else values.item()
            for values in (objective, np.abs(outcomes.duality_gap), violation, margin, n_iter)
        )
        self.fit_status_ = int(stops.any())
        return why_unconverged(outcomes, self.tol, self.max_iter)

    def _map_batches(self, X: Any, function: Callable[[Any, int, Monitor], Any]) -> Any:
        """Check X, and join `function(batch, n_threads, monitor)` over its batches of rows."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if sum(self._n_support.tolist()) != len(self.support_):
            raise ValueError(f"The internal representation of {type(self).__name__} was altered")
        X = self._check_X(X, self._kernel, reset=False)
        size = self._expansion.batch_size(X)
        return map_batches(function, X, count_rows(X), size, thread_count(self.n_jobs), take_rows)

    def _values(self, X: Any, n_threads: int, monitor: Monitor) -> Floats:
        """Decision values of a checked batch, with a row for each output."""
        return decision_values(self._expansion, self.intercept_, X, n_threads, monitor)
