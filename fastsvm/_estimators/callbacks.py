"""Showing a fit to scikit-learn's callbacks, as steps of estimated progress."""

from typing import Any

import sklearn
from sklearn.utils.metadata_routing import process_routing

from fastsvm._runtime.threads import Monitor

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # Callbacks came with scikit-learn 1.9.

    class CallbackSupportMixin:  # type: ignore[no-redef]
        pass

    def with_callbacks(method: Any) -> Any:
        return method


_N_STEPS = 20
_ROUTES_TO_CALLBACKS = hasattr(CallbackSupportMixin, "get_metadata_routing")  # Since 1.10.


class CallbackSteps:
    """Drives a fit's callback context. A callback that asks to stop halts the solvers."""

    def __init__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]
    ) -> None:
        at_begin = at_end = None if sample_weight is None else {"sample_weight": sample_weight}
        if _ROUTES_TO_CALLBACKS and sklearn.get_config()["enable_metadata_routing"]:
            routed = process_routing(estimator, "fit", sample_weight=sample_weight, **params)
            at_begin, at_end = routed.callback.on_fit_task_begin, routed.callback.on_fit_task_end
        elif params:
            raise TypeError(
                f"{type(estimator).__name__}.fit() got an unexpected keyword argument "
                f"{next(iter(params))!r}. Callbacks can get one only through metadata routing, "
                "from scikit-learn 1.10 on."
            )
        task = {"estimator": estimator, "X": X, "y": y}
        self.begin, self.end = task | {"metadata": at_begin}, task | {"metadata": at_end}
        context = estimator._init_callback_context(max_subtasks=_N_STEPS)
        self.context, self.n_done = context.call_on_fit_task_begin(**self.begin), 0
        self._begin_step()

    def update(self, monitor: Monitor) -> None:
        # The last step ends with the fit, when there is a model to hand over.
        while self.n_done < min(int(monitor.fraction * _N_STEPS), _N_STEPS - 1):
            monitor.halted |= self.step.call_on_fit_task_end(**self.end)
            self.n_done += 1
            self._begin_step()

    def finish(self, monitor: Monitor) -> None:
        self.update(monitor)
        for context in (self.step, self.context):
            context.call_on_fit_task_end(**self.end, reconstruction_attributes={})

    def _begin_step(self) -> None:
        self.step = self.context.subcontext(task_name="step").call_on_fit_task_begin(**self.begin)
