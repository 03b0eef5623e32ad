"""What every estimator's `fit` shares: checks, progress, Ctrl-C and all-or-nothing state."""

import sys
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import metadata_routing

from fastsvm._estimators.callbacks import CallbackSteps, CallbackSupportMixin, with_callbacks
from fastsvm._estimators.parameters import Rule, check_parameters
from fastsvm._model.model import KernelModel
from fastsvm._runtime.progress import ProgressLine
from fastsvm._runtime.threads import Monitor

# Since scikit-learn 1.10, its own estimators ask a router for `sample_weight` unless told not to.
AutoRequestMixin: Any = getattr(metadata_routing, "AutoRequestMixin", type("Nothing", (), {}))


class BaseSVM(AutoRequestMixin, CallbackSupportMixin, BaseEstimator):
    _rules: ClassVar[Mapping[str, Rule]]
    verbose: bool | int

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, **params: Any) -> Self:
        """Fit the model. If this raises or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows. For an estimator with ``kernel="precomputed"``, their kernel matrix.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels or regression targets. `SVR` and `NuSVR` take a column for each target,
            and `SVC`, `LinearSVC` and `NystroemSVC` a column of 0 and 1 for each label.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's share of the loss. Rows of weight zero or less are left out.
        **params
            With scikit-learn's metadata routing on, what the callbacks request, such as `X_val`.

        Returns
        -------
        self : object
        """
        before, defaults = vars(self).copy(), _sound_defaults(type(self))
        chosen = {
            key: before[key]
            for key in self._rules
            if key in before and before[key] is not defaults.get(key, ...)
        }
        check_parameters(type(self).__name__, chosen, self._rules)
        run = _fit_with_callbacks if "_skl_callbacks" in before else type(self)._fit_with_progress
        try:
            unconverged = run(self, X, y, sample_weight, params)
        except BaseException:
            self.__dict__ = before
            raise
        if unconverged:
            warnings.warn(unconverged, ConvergenceWarning, stacklevel=2)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None, monitor: Monitor) -> str | None:
        """Set the fitted attributes to new objects. If not converged, return the reason."""
        raise NotImplementedError

    def _fit_with_progress(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, params: dict[str, Any]
    ) -> str | None:
        name, line = type(self).__name__, ProgressLine(sys.stdout) if self.verbose else None
        steps = None
        if params or hasattr(self, "_skl_callbacks"):
            steps = CallbackSteps(self, X, y, sample_weight, params)

        def on_poll(monitor: Monitor) -> None:
            if line:
                line.show(name, monitor.fraction, f"gap {monitor.gap:.1e}")
            if steps:
                steps.update(monitor)

        monitor = Monitor(on_poll)
        outcome = "failed"
        try:
            unconverged = self._fit(X, y, sample_weight, monitor)
            outcome = "stopped early" if unconverged else "converged"
        finally:
            if line:
                line.show(
                    name, 1 if outcome == "converged" else monitor.fraction, outcome, last=True
                )
        if steps:
            steps.finish(monitor)
        return unconverged


@with_callbacks
def _fit_with_callbacks(estimator: BaseSVM, *arguments: Any) -> str | None:
    return estimator._fit_with_progress(*arguments)


def _sound_defaults(kind: Any) -> Mapping[str, Any]:
    """Parameters that need no check, which would be a tenth of a small fit."""
    return (kind.__module__ == "fastsvm" and kind.__init__.__kwdefaults__) or {}


class KernelModelSVM(BaseSVM):
    """An estimator with a `KernelModel`, which is rebuilt from its attributes and never stored."""

    _model: KernelModel

    def _build_model(self) -> KernelModel:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_model"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "dual_coef_" in state:
            self._model = self._build_model()
