"""`to_onnx`. The modules that do its work need the extra, and are imported when it is called."""

from typing import Any

from sklearn.utils.validation import check_is_fitted


def to_onnx(model: Any, X: Any) -> Any:
    """Export a fitted model through skl2onnx, which needs the ``onnx`` extra.

    Parameters
    ----------
    model : estimator
        An SVM of fastsvm or scikit-learn, alone or in pipelines, searches,
        `CalibratedClassifierCV`, `OneVsRestClassifier` and `TransformedTargetRegressor`.
    X : array or data frame
        A row or more, for the input's type and width. An array becomes the input "X", and each
        column of a data frame an input with its name.

    Returns
    -------
    graph : onnx.ModelProto
        A regressor's output is "variable". Other models have "label", and then "probabilities"
        and "scores" if they have `predict_proba` and `decision_function`.
    """
    try:
        from fastsvm._exchange.onnx_wrappers import graph_of
    except ModuleNotFoundError as error:
        raise ImportError("to_onnx needs skl2onnx: install fastsvm[onnx].") from error
    check_is_fitted(model)
    return graph_of(model, X)


to_onnx.__module__ = "fastsvm"
