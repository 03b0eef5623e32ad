"""What the kernel machines share: from parameters and X to a kernel, and from a fit to attributes.

A fitted estimator's state is plain arrays and numbers, so that pickles outlive changes to the
package's layout. Its `KernelModel` is rebuilt from that state.
"""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastsvm._dual.outcome import report
from fastsvm._dual.problem import Outcomes
from fastsvm._dual.trainer import Settings
from fastsvm._estimators.base import KernelModelSVM
from fastsvm._estimators.blockwise import on_host
from fastsvm._estimators.callable_kernel import callable_matrix, count_rows, evaluate, take_rows
from fastsvm._estimators.parameters import KERNEL_RULES
from fastsvm._estimators.placement import answer_on_device, may_be_remote, placed
from fastsvm._estimators.tunable_kernel import TunableKernel
from fastsvm._estimators.validation import as_csr, check_samples, check_sign, without_wide_floats
from fastsvm._kernels.channel import RemoteMatrix, RemoteRows
from fastsvm._kernels.matrices import FormulaMatrix, KernelMatrix, kernel_matrix
from fastsvm._kernels.table import Kernel, needs_non_negative
from fastsvm._model.model import KernelModel
from fastsvm._runtime.arrays import Floats, Indices, dense
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.threads import Monitor, run_tasks
from fastsvm._train.fit import fit, solver_settings, why_unconverged, with_vectors
from fastsvm._train.task import Task

_BYTES_PER_COPY = 2 << 20


def _copy_rows(X: Any, rows: Indices, n_threads: int) -> Any:
    """X[rows]. On wide data that is much of a fit, mostly in page faults, which threads share."""
    height = _BYTES_PER_COPY // (X.shape[1] * X.itemsize) + 1
    if len(rows) <= height:
        return X.take(rows, axis=0)
    out = np.empty((len(rows), X.shape[1]), X.dtype)

    def copy(index: int, worker: int) -> None:
        span = slice(index * height, (index + 1) * height)
        X.take(rows[span], axis=0, out=out[span], mode="clip")  # Which needs no buffer.

    run_tasks(copy, -(-len(rows) // height), n_threads, Monitor())
    return out


class KernelMachine(KernelModelSVM):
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
    _scaled_vectors: Any  # Only after a fit by `huge_columns.py`.
    probA_: Floats
    probB_: Floats
    # Only a model that was trained elsewhere has this. It holds what the model needs in order to
    # keep giving LIBSVM's answers: "order", "like_libsvm", "any_width", "first_index", "sigma"
    # and "density_marks", each where it applies.
    _imported: Mapping[str, Any] = MappingProxyType({})

    _answer_on_device = answer_on_device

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
        tags.input_tags.positive_only = needs_non_negative(self.kernel)
        return tags

    @property
    def _sign(self) -> float:
        """Turns the model's decision values into the estimator's."""
        return 1.0

    @property
    def support_vectors_(self) -> Any:
        """The support vectors in float64, or none with a precomputed or callable kernel.

        Those that came as float32 are stored so, and are converted when read.
        """
        if "support_vectors_" not in vars(self):
            raise AttributeError(
                f"{type(self).__name__} has no support_vectors_ before it is fitted"
            )
        return vars(self)["support_vectors_"].astype(np.float64, copy=False)

    @support_vectors_.setter
    def support_vectors_(self, vectors: Any) -> None:
        self.__dict__["support_vectors_"] = vectors

    @property
    def n_support_(self) -> Indices:
        """The number of support vectors, for each class if there are classes."""
        check_is_fitted(self)
        return self._n_support

    @property
    def coef_(self) -> Any:
        """With a linear kernel, the features' read-only weights: a row for each intercept."""
        if self.kernel != "linear" or vars(self).get("_kernel") != "linear":
            raise AttributeError("coef_ is only available after fitting with a linear kernel")
        coef = self._model.coef()
        coef *= self._sign
        coef = as_csr(coef) if sp.issparse(self._model.vectors) else coef
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None, monitor: Monitor) -> str | None:
        if not may_be_remote(X):
            return self._fit_rows(X, y, sample_weight, monitor)
        with placed(self, X, monitor) as rows:
            return self._fit_rows(rows, on_host(y), on_host(sample_weight), monitor)

    def _fit_rows(self, X: Any, y: Any, sample_weight: Any, monitor: Monitor) -> str | None:
        if not isinstance(X, RemoteRows):
            X = self._check_X(X, self.kernel, reset=True)
        task = self._task(X, y, sample_weight)
        if self.warm_start and self.__sklearn_is_fitted__():
            task = task.starting_from(self._model)
        matrix = self._kernel_matrix(X)
        [model] = fit(matrix, task, self._settings(), monitor)
        return self._store(model, X, matrix)

    # A search calls these steps itself, to share them between its candidates.

    def _task(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Task:
        """Check y and the weights, and say what is to be learnt."""
        raise NotImplementedError

    def _store(self, model: KernelModel, X: Any, matrix: KernelMatrix) -> str | None:
        """Set the fitted attributes from what `fit` found. If not converged, return the reason."""
        raise NotImplementedError

    def _output(self, method: str, model: KernelModel, values: Floats, n_threads: int) -> Any:
        """What a public method returns for a batch with these decision values."""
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
        X = check_samples(self, without_wide_floats(X), reset=reset)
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
        check_sign(kernel, X)
        return X

    def _kernel_matrix(self, X: Any) -> KernelMatrix:
        if callable(self.kernel):
            return callable_matrix(self.kernel, X)
        kernel = Kernel(self.kernel, self.gamma, int(self.degree), float(self.coef0))
        if isinstance(X, RemoteRows):
            return X.matrix(kernel)
        return kernel_matrix(
            kernel, X, balanced=self._balanced, n_threads=thread_count(self.n_jobs)
        )

    def _settings(self) -> Settings:
        return solver_settings(
            self.tol, self.max_iter, self.shrinking, self.cache_size, self.n_jobs
        )

    def _store_model(self, model: KernelModel, X: Any, matrix: KernelMatrix) -> None:
        n_samples, support, n_threads = count_rows(X), model.support, thread_count(self.n_jobs)
        index_type: Any = np.int32 if n_samples < 2**31 else np.int64
        self.shape_fit_ = getattr(X, "shape", (n_samples,))
        self.support_ = support.astype(index_type)
        self._n_support = model.n_support.astype(index_type)
        self.dual_coef_ = model.dual_coef if self._sign > 0 else -model.dual_coef
        # Later changes to the parameters must not change a fitted model.
        self._kernel = clone(self.kernel) if hasattr(self.kernel, "get_params") else self.kernel
        self._degree, self._coef0 = int(self.degree), float(self.coef0)
        self._gamma = getattr(matrix, "gamma", 0.0)
        self._support_rows = take_rows(X, support) if callable(self.kernel) else None
        if isinstance(X, RemoteRows):
            X, support = X.take(support), np.arange(len(support))
        if not isinstance(matrix, FormulaMatrix | RemoteMatrix):
            self.support_vectors_ = np.empty((0, 0))
        elif sp.issparse(X):
            self.support_vectors_, self.dual_coef_ = as_csr(X[support]), as_csr(self.dual_coef_)
        else:
            self.support_vectors_ = _copy_rows(X, support, n_threads)
        for name in ("_imported", "_scaled_vectors"):
            self.__dict__.pop(name, None)
        scaled = model.vectors
        if scaled is not None:
            self._scaled_vectors = scaled = as_csr(scaled) if sp.issparse(X) else scaled
        model = model._replace(outcomes=None, factors=None, vectors=scaled)
        self._model = with_vectors(model, matrix, *self._kernel_and_vectors(), n_threads)
        self.intercept_, self._centre = self._sign * self._model.intercept, self._model.centre

    def _kernel_and_vectors(self) -> tuple[Any, Any]:
        if callable(self._kernel):
            return partial(evaluate, self._kernel), self._support_rows
        vectors = vars(self).get("_scaled_vectors", vars(self)["support_vectors_"])
        return Kernel(self._kernel, self._gamma, self._degree, self._coef0), vectors

    def _build_model(self) -> KernelModel:
        fitted, imported = vars(self), self._imported
        is_certain = not len(self.intercept_) and fitted["probability"]  # LIBSVM's single label.
        return KernelModel(
            self.support_,
            self._n_support,
            dense(self.dual_coef_) if self._sign > 0 else -dense(self.dual_coef_),
            self._sign * self.intercept_,
            *self._kernel_and_vectors(),
            centre=self._centre,
            sigmoids=np.array([self.probA_, self.probB_])
            if len(fitted.get("probA_", ())) or is_certain
            else None,
            has_weight=fitted.get("_has_weight"),
            order=imported.get("order"),
            like_libsvm=imported.get("like_libsvm", False),
            any_width=imported.get("any_width", False),
            laplace_scale=imported.get("sigma"),
            density_marks=imported.get("density_marks"),
        ).compiled()

    def _store_outcomes(self, outcomes: Outcomes, *, as_arrays: bool) -> str | None:
        """Record how each problem ended, and return the reason if any did not converge."""
        figures, n_iter = report(outcomes)
        self.objective_, self.dual_gap_, self.kkt_violation_, self.margin_ = (
            figures if as_arrays else figures[:, 0].tolist()
        )
        self.n_iter_ = n_iter if as_arrays else n_iter.item()
        reason = why_unconverged(outcomes, self.tol, self.max_iter)
        self.fit_status_ = int(reason is not None)
        return reason

    def _fitted_model(self) -> KernelModel:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if sum(self._n_support.tolist()) != len(self.support_):
            raise ValueError(f"The internal representation of {type(self).__name__} was altered")
        return self._model._replace(intercept=self._sign * self.intercept_)  # Users may shift it.

    def _map_batches(
        self, model: KernelModel, function: Callable[..., Any], X: Any, for_votes: bool = False
    ) -> Any:
        """Check X, and join `function(batch, n_threads, monitor)` over its batches of rows."""
        X = self._check_X(X, self._kernel, reset=False)
        return model.map_batches(
            function, X, thread_count(self.n_jobs), take_rows, for_votes=for_votes
        )

    def _apply(self, method: str, X: Any) -> Any:
        model = self._fitted_model()

        def output(batch: Any, n_threads: int, monitor: Monitor) -> Any:
            return self._output(method, model, model.values(batch, n_threads, monitor), n_threads)

        return self._map_batches(model, output, X)
