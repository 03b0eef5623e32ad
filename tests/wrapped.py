"""Models as people ship them: our estimators inside scikit-learn's pipelines and wrappers."""

import numpy as np
import scipy.stats
from sklearn import model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import fastsvm
from fastsvm import SVC, SVR, LinearSVC


def scaled(final):
    return make_pipeline(StandardScaler(), final)


WRAPPED = {
    "pipeline": lambda: scaled(SVC()),
    "columns": lambda: make_pipeline(
        make_column_transformer((StandardScaler(), [0, 2]), remainder="passthrough"),
        SelectKBest(k=4),
        "passthrough",
        SVR(),
    ),
    "selection": lambda: make_pipeline(SelectFromModel(LinearSVC()), scaled(LinearSVC())),
    "sigmoid": lambda: scaled(CalibratedClassifierCV(SVC(), cv=2)),
    "isotonic": lambda: CalibratedClassifierCV(scaled(LinearSVC()), method="isotonic", cv=2),
    "one_vs_rest": lambda: scaled(OneVsRestClassifier(SVC())),
    "nested": lambda: OneVsRestClassifier(CalibratedClassifierCV(SVC(), ensemble=False, cv=2)),
    "scaled_targets": lambda: TransformedTargetRegressor(scaled(SVR()), transformer=MinMaxScaler()),
    "log_targets": lambda: TransformedTargetRegressor(SVR(), func=np.log1p, inverse_func=np.expm1),
    "our_search": lambda: fastsvm.GridSearchCV(
        scaled(SVC()), {"svc__C": [1, 9]}, cv=model_selection.KFold(2), scoring="f1_macro"
    ),
    "random_search": lambda: scaled(
        fastsvm.RandomizedSearchCV(
            SVC(), {"C": scipy.stats.loguniform(1, 9)}, n_iter=2, cv=2, random_state=0
        )
    ),
}
METHODS = ("predict", "decision_function", "predict_proba")


def fitted(name, blobs, binary=False):
    X, y, _ = blobs
    return WRAPPED[name]().fit(X[:80], (y[:80] > 0) * 1 if binary else y[:80] + 2)
