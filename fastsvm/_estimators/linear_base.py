"""What the users of the linear solvers share: settings, fitted attributes and scores."""

import sys
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, validate_data

from fastsvm._estimators.base import BaseSVM
from fastsvm._estimators.parameters import BOOLEAN, COMMON_RULES, POSITIVE, integer, one_of
from fastsvm._estimators.validation import (
    as_csr,
    check_columns,
    check_samples,
    without_pandas,
    without_wide_floats,
)
from fastsvm._linear.driver import LinearModel, LinearSettings, Start
from fastsvm._linear.scores import linear_scores
from fastsvm._linear.tracker import LinearStop
from fastsvm._runtime.arrays import Floats, Matrix
from fastsvm._runtime.parallel import thread_count
from fastsvm._runtime.sparse import canonical_csr, is_csr_layout, sparse_vector
from fastsvm._runtime.threads import Monitor

Fit: TypeAlias = Callable[[LinearSettings], LinearModel]

SCORES_OVERFLOW = "The decision values overflow float64: X has very large values."

LINEAR_RULES = {
    **COMMON_RULES,
    "C": POSITIVE,
    "dual": BOOLEAN | one_of("auto"),
    "fit_intercept": BOOLEAN,
    "intercept_scaling": POSITIVE,
    "max_iter": integer(0),
}


def check_combination(penalty: str, loss: str, dual: bool | str) -> None:
    """Refuse what scikit-learn refuses, although `dual` does not choose the method here."""
    smooth = loss.startswith("squared")
    if penalty == "l1" and not smooth:
        advice = "The l1 penalty needs loss='squared_hinge'"
    elif dual != "auto" and (dual if penalty == "l1" else not (dual or smooth)):
        advice = "Use dual='auto'"
    else:
        return
    raise ValueError(
        f"Unsupported set of arguments: penalty={penalty!r}, loss={loss!r}, dual={dual!r}. "
        f"{advice}."
    )


class LinearSolverSVM(BaseSVM):
    """An estimator that the linear solvers fit, on X or on features made from it."""

    tol: float
    random_state: int | np.random.RandomState | None
    max_iter: int
    n_jobs: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _run(self, fit: Fit, monitor: Monitor, **options: Any) -> LinearModel:
        """Call `fit`, and set the attributes that say how it went."""
        settings = LinearSettings(
            tol=float(self.tol),
            max_iter=sys.maxsize if self.max_iter == -1 else int(self.max_iter),
            seed=self._seed(),
            n_threads=thread_count(self.n_jobs),
            monitor=monitor,
            **options,
        )
        try:
            model = fit(settings)
        except FloatingPointError as error:
            raise ValueError(
                "The objective overflows: X, y, C or the weights hold values that are too large. "
                "Scale the data, for example with StandardScaler."
            ) from error
        self._record(model)
        return model

    def _record(self, model: LinearModel) -> None:
        self.n_iter_ = model.n_iter
        self.objective_, self.dual_gap_ = model.objective, model.gap
        self.fit_status_ = int(model.stop != LinearStop.CONVERGED)

    def _scores(self, X: Any) -> Floats:
        """A column for each output."""
        raise NotImplementedError

    def _seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31 - 1))
        return int(self.random_state or 0) % 2**63

    def _explain(self, model: LinearModel) -> str | None:
        if model.stop == LinearStop.CONVERGED:
            return None
        name = type(self).__name__
        gap = f"a relative duality gap of {model.gap / (model.objective or 1):.1e}"
        if model.stop == LinearStop.MAX_ITER:
            return (
                "Liblinear failed to converge, increase the number of iterations. (The wording is "
                f"scikit-learn's, so that warning filters apply.) fastsvm's {name} reached "
                f"max_iter={self.max_iter} with {gap}."
            )
        if model.stop == LinearStop.HALTED:
            return f"A callback stopped {name} at {gap}."
        return (
            f"{name} stalled at {gap}, held up by rounding error. The likely cause is a huge C or "
            "features of very different sizes: lower C, or scale the data with StandardScaler."
        )


class BaseLinearSVM(LinearSolverSVM):
    fit_intercept: bool
    intercept_scaling: float
    warm_start: bool

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def sparsify(self) -> Self:
        """Store `coef_` in CSR form, which saves memory when most of it is zero.

        Returns
        -------
        self : object
        """
        check_is_fitted(self)
        # A sparse matrix cannot have one dimension, as a regressor's weights do.
        self.coef_: Any = (as_csr if self.coef_.ndim == 2 else sparse_vector)(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as a NumPy array again, as `fit` leaves it.

        Returns
        -------
        self : object
        """
        check_is_fitted(self)
        if sp.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self

    def _samples(self, X: Any) -> Matrix:
        """The training rows, checked. Bytes stay as they are."""
        if type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.dtype.char in "Bb?":
            check_samples(self, X[:1], reset=True)
            return np.ascontiguousarray(X)
        return check_samples(self, without_wide_floats(X), reset=True)

    def _scores(self, X: Any) -> Floats:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        coef = self.coef_.reshape(-1, self.coef_.shape[-1])
        if sp.issparse(coef):
            with np.errstate(all="ignore"):
                scores = safe_sparse_dot(
                    check_samples(self, X, reset=False), coef.T, dense_output=True
                )
                scores += self.intercept_
            if np.isfinite(scores).all():
                return np.ascontiguousarray(scores)
        else:
            X, coef = self._queries(X, coef.shape[1]), np.asarray(coef, np.float64)
            intercept = np.zeros(len(coef)) + self.intercept_
            scores = linear_scores(X, coef, intercept, thread_count(self.n_jobs))
            if scores is not None:
                return scores
            checked = canonical_csr(X) if sp.issparse(X) else X
            assert_all_finite(checked, estimator_name=type(self).__name__, input_name="X")
        raise ValueError(SCORES_OVERFLOW)

    def _queries(self, X: Any, width: int) -> Matrix:
        """X, checked for all but its values and sparse indices, which scoring reads anyway."""
        rows = without_pandas(X)
        if sp.issparse(X):
            is_plain = is_csr_layout(X) and X.dtype in (np.float64, np.float32)
        else:
            is_plain = type(rows) is np.ndarray and rows.dtype.kind in "fiub"
        if is_plain and rows.shape[1:] == (width,) and rows.shape[0]:
            check_columns(self, X, reset=False)
        elif sp.issparse(X):
            rows = check_samples(self, X, reset=False)
        else:
            rows = np.asarray(validate_data(self, X, reset=False, ensure_all_finite=False))
        if rows.shape[1] != width:
            raise ValueError(f"X has {rows.shape[1]} features, but coef_ has {width}.")
        return rows

    def _solve(self, fit: Fit, monitor: Monitor, *, l1: bool = False) -> str | None:
        """Call `fit` and set the fitted attributes. If it did not converge, return the reason."""
        bias = float(self.intercept_scaling) if self.fit_intercept else 0.0
        model = self._run(
            fit, monitor, bias=bias, l1=l1, start=self._start(), keep_duals=self.warm_start
        )
        # In this order, coef_.T is the contiguous matrix that a product with sparse X needs.
        self.coef_ = np.asfortranarray(model.weights[:, :-1])
        last = model.weights[:, -1]
        self.intercept_ = (bias or 1) * last if bias or last.any() else 0.0
        self._duals = model.duals
        return self._explain(model)

    def _start(self) -> Start | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        coef = np.atleast_2d(self.coef_.toarray() if sp.issparse(self.coef_) else self.coef_)
        last = np.zeros(len(coef)) + self.intercept_ * self.fit_intercept / self.intercept_scaling
        return Start(np.column_stack([coef, last]), getattr(self, "_duals", None))
