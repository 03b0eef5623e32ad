"""Pipelines, searches and wrappers around our estimators, for skl2onnx.

skl2onnx converts the transformers. It has no `TransformedTargetRegressor`, and its
`OneVsRestClassifier` and `CalibratedClassifierCV` do not always give the model's own answers.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import skl2onnx
from skl2onnx.common import data_types
from sklearn import preprocessing
from sklearn.base import BaseEstimator, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline

from fastsvm._estimators.base import BaseSVM
from fastsvm._exchange.conversion import from_sklearn, is_sklearn_svm
from fastsvm._exchange.onnx_graph import OPSET, Tensor, emit, side_by_side
from fastsvm._exchange.onnx_machines import (
    Answers,
    labels_at,
    machine_answers,
    normalised,
    sigmoid,
    winners,
)

_AFFINE = (
    *(preprocessing.StandardScaler, preprocessing.RobustScaler),
    *(preprocessing.MinMaxScaler, preprocessing.MaxAbsScaler),
)
_FUNCTIONS: dict[Any, Any] = {
    None: lambda y: y,
    np.exp: lambda y: Tensor("Exp", y),
    np.expm1: lambda y: Tensor("Exp", y) - 1,
    np.log: lambda y: Tensor("Log", y),
    np.square: lambda y: y * y,
    np.sqrt: lambda y: Tensor("Sqrt", y),
}


def _calibrated(calibrator: Any, value: Tensor) -> Tensor:
    if hasattr(calibrator, "a_"):
        return sigmoid(-calibrator.a_ * value - calibrator.b_)
    x, y = (np.asarray(a, np.float64) for a in (calibrator.X_thresholds_, calibrator.y_thresholds_))
    passed = Tensor("Min", Tensor("Max", value - x[:-1], np.array(0.0)), np.diff(x))
    return passed @ (np.diff(y) / np.diff(x))[:, None] + y[0]


def _original_targets(transformer: Any, values: Tensor) -> Tensor:
    if isinstance(transformer, _AFFINE):
        zero, one = transformer.inverse_transform(np.eye(2)[:, [1] * transformer.n_features_in_])
        return values * (one - zero) + zero
    function = getattr(transformer, "inverse_func", transformer)
    if function not in _FUNCTIONS or transformer.inv_kw_args:
        raise ValueError(
            f"to_onnx cannot map targets back by {function!r}. It takes scikit-learn's four "
            "scalers, and NumPy's exp, expm1, log, square and sqrt."
        )
    return _FUNCTIONS[function](values)


@dataclass
class _Translator:
    """`inputs` are skl2onnx's variables: one matrix, or a data frame's columns."""

    scope: Any

    def answers(self, model: Any, inputs: list[Any]) -> Answers:
        if isinstance(model, FrozenEstimator):
            return self.answers(model.estimator, inputs)
        if hasattr(model, "best_estimator_"):
            return self.answers(model.best_estimator_, inputs)
        if isinstance(model, Pipeline):
            return self.answers(model[-1], self._transformed(model.steps[:-1], inputs))
        if isinstance(model, TransformedTargetRegressor):
            values = self._scores(self.answers(model.regressor_, inputs))
            return Answers(_original_targets(model.transformer_, values))
        if isinstance(model, OneVsRestClassifier):
            return self._one_vs_rest(model, inputs)
        if isinstance(model, CalibratedClassifierCV):
            members = [self._calibrated(one, inputs) for one in model.calibrated_classifiers_]
            mean = sum(members[1:], members[0]) / len(members)
            return Answers(None, labels_at(model.classes_, mean.argmax()), mean)
        X = side_by_side([Tensor("Identity", v.onnx_name).cast(np.float64) for v in inputs])
        if type(model).__name__ == "_ConstantPredictor":  # For a label that never varies.
            constant = X.take([0]) * 0 + model.y_
            return Answers(constant, None, normalised(constant, 2))
        if not (isinstance(model, BaseSVM) or is_sklearn_svm(model)):
            raise TypeError(
                "to_onnx takes SVMs, and pipelines, searches, CalibratedClassifierCV, "
                f"OneVsRestClassifier and TransformedTargetRegressor of them; got {type(model)}."
            )
        return machine_answers(model if isinstance(model, BaseSVM) else from_sklearn(model), X)

    def _transformed(self, steps: list[Any], inputs: list[Any]) -> list[Any]:
        if not (steps := [step for step in steps if step[1] not in (None, "passthrough")]):
            return inputs
        operator = self.scope.declare_local_operator("SklearnPipeline", Pipeline(steps))
        output = self.scope.declare_local_variable("transformed", _number_type(inputs)())
        operator.inputs, operator.outputs = list(inputs), [output]
        return [output]

    @staticmethod
    def _scores(answers: Answers) -> Tensor:
        scores = answers.values or answers.probabilities
        assert scores is not None
        return scores

    def _one_vs_rest(self, model: Any, inputs: list[Any]) -> Answers:
        members = [self.answers(member, inputs) for member in model.estimators_]
        chances = [m.probabilities.take([1]) for m in members if m.probabilities]
        values = [m.values for m in members if m.values]
        has_values = len(values) == len(members)
        scores, threshold = (
            (side_by_side(values), 0.0) if has_values else (side_by_side(chances), 0.5)
        )
        probabilities = side_by_side(chances) if len(chances) == len(members) else None
        if model.multilabel_:
            labels = scores.above(threshold).cast(np.int64)
        else:
            labels = winners(model.classes_, scores, threshold)
            probabilities = probabilities and normalised(probabilities, len(model.classes_))
        return Answers(scores if has_values else None, labels, probabilities)

    def _calibrated(self, member: Any, inputs: list[Any]) -> Tensor:
        answers, k = self.answers(member.estimator, inputs), len(member.classes)
        if answers.values is None or not np.array_equal(member.estimator.classes_, member.classes):
            raise ValueError(
                "to_onnx needs each calibrated classifier to have a decision function, and to "
                "have been fitted on every class."
            )
        values = answers.values
        if member.method == "temperature":
            logits = values * [-1, 1] if k == 2 else values
            return Tensor("Softmax", logits * member.calibrators[0].beta_, axis=1)
        columns = [_calibrated(one, values.take([i])) for i, one in enumerate(member.calibrators)]
        return normalised(side_by_side(columns), k)


def _number_type(inputs: list[Any]) -> Any:
    is_double = any(isinstance(v.type, data_types.DoubleTensorType) for v in inputs)
    return data_types.DoubleTensorType if is_double else data_types.FloatTensorType


class _Whole(BaseEstimator):
    """Stands for the user's model, so that skl2onnx's own converters stay as they are."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.outputs: dict[str, Tensor] = {}


def _parse(scope: Any, whole: _Whole, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    answers, numbers = _Translator(scope).answers(whole.model, inputs), _number_type(inputs)
    operator = scope.declare_local_operator("Fastsvm", whole)
    operator.inputs = list(inputs)

    def declare(name: str, kind: Any, tensor: Tensor) -> None:
        operator.outputs.append(variable := scope.declare_local_variable(name, kind))
        whole.outputs[variable.onnx_name] = tensor

    if answers.labels:
        is_text = isinstance(getattr(whole.model, "classes_", [0])[0], str)
        kind = data_types.StringTensorType if is_text else data_types.Int64TensorType
        is_multilabel = answers.labels.operator != "Gather"  # Classes are looked up.
        declare("label", kind([None] * (1 + is_multilabel)), answers.labels)
    name = "variable" if is_regressor(whole.model) else "scores"
    dtype = np.float64 if numbers is data_types.DoubleTensorType else np.float32
    for key, tensor in (("probabilities", answers.probabilities), (name, answers.values)):
        if tensor:
            declare(key, numbers([None, None]), tensor.cast(dtype))
    return list(operator.outputs)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    emit(operator.raw_operator.outputs, scope, container)


def graph_of(model: Any, X: Any) -> Any:
    skl2onnx.update_registered_converter(_Whole, "Fastsvm", lambda _: None, _convert, parser=_parse)
    return skl2onnx.to_onnx(_Whole(model), X, name=type(model).__name__, target_opset=OPSET)
