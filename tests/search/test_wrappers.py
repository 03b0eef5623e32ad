"""The sharing looks through pipelines, imbalanced-learn's too, and target transformers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import fastsvm
from fastsvm import SVC, SVR, GridSearchCV, LinearSVR
from problems import blobs

X, y = blobs(90, 5, k=6)
rare = (y == 0).astype(int)
target = 1000 * np.exp(X[:, 0] / 2 + np.sin(3 * X[:, 1]))
TIGHT = {"tol": 1e-9}
ignore_edges = pytest.mark.filterwarnings("ignore:The best point is on the edge")


def compare(model, grid, y, fit=None, **options):
    ours, theirs = (
        module.GridSearchCV(model, grid, cv=3, error_score="raise", **options)
        .fit(X, y, **fit or {})
        .cv_results_["mean_test_score"]
        for module in (fastsvm, model_selection)
    )
    assert_allclose(ours, theirs, rtol=1e-5)


def scaled(regressor):
    return TransformedTargetRegressor(regressor, transformer=StandardScaler())


def logged(regressor):
    return TransformedTargetRegressor(regressor, func=np.log, inverse_func=np.exp)


@pytest.mark.parametrize(
    ("model", "prefix"),
    [
        (scaled(SVR(**TIGHT)), "regressor__"),
        (logged(LinearSVR(**TIGHT)), "regressor__"),
        (logged(scaled(SVR(**TIGHT))), "regressor__regressor__"),
        (scaled(make_pipeline(StandardScaler(), SVR(**TIGHT))), "regressor__svr__"),
        (
            make_pipeline(StandardScaler(), scaled(SVR(**TIGHT))),
            "transformedtargetregressor__regressor__",
        ),
    ],
)
@pytest.mark.parametrize(
    "scoring", [None, "neg_median_absolute_error", lambda m, X, y: m.score(X, y)]
)
def test_transformed_targets(model, prefix, scoring):
    compare(model, {f"{prefix}C": [1, 9]}, target, scoring=scoring)


@pytest.mark.parametrize("targets", [target, target[:, None], np.c_[target, y]])
def test_transformed_predictions_keep_their_shape(targets):
    ours, theirs = (
        module.cross_val_predict(scaled(SVR(**TIGHT)), X, targets, params={"sample_weight": y + 1})
        for module in (fastsvm, model_selection)
    )
    assert ours.shape == targets.shape
    assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def test_a_grid_may_replace_any_layer():
    model = scaled(make_pipeline(StandardScaler(), SVR(**TIGHT)))
    compare(model, {"regressor": [SVR(**TIGHT)], "regressor__C": [1, 9]}, target)
    compare(model, {"regressor__steps": [[("svr", SVR(**TIGHT))]]}, target)
    compare(
        model,
        {
            "regressor__svr": [
                LinearSVR(**TIGHT),
                Ridge(),
            ]
        },
        target,
    )
    compare(model, {"transformer__with_std": [False, True], "regressor__svr__C": [1, 9]}, target)


@ignore_edges
def test_the_default_grid_sees_the_transformed_targets():
    grid = GridSearchCV(scaled(SVR()), cv=2).fit(X, target).param_grid_
    assert grid["regressor__C"][2] == 1


@ignore_edges
def test_imbalanced_learns_pipelines_resample_each_fold_once():
    imblearn = pytest.importorskip("imblearn", exc_type=ImportError)
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline

    sizes = []
    spy = imblearn.FunctionSampler(func=lambda X, y: sizes.append(len(y)) or (X, y))
    steps = StandardScaler(), SMOTE(random_state=0), spy, FunctionTransformer(np.tanh)
    model = make_pipeline(*steps, SVC(**TIGHT))
    search = GridSearchCV(model, cv=3, refit=False).fit(X, rare)
    # The first fold is also set up to choose the grid.
    assert (sizes, set(search.param_grid_)) == (4 * [100], {"svc__C", "svc__gamma"})
    grid = {"smote__k_neighbors": [2, 5], "svc__C": [1, 9]}
    compare(model, grid, rare, scoring="roc_auc")
    compare(model, grid, rare, scoring=lambda m, X, y: m.decision_function(X).mean())
    found = [module.cross_val_predict(model, X, rare) for module in (fastsvm, model_selection)]
    assert_array_equal(*found)


def test_resampled_rows_are_not_read_from_the_table_of_the_originals():
    sampling = pytest.importorskip("imblearn.under_sampling", exc_type=ImportError)
    from imblearn.pipeline import make_pipeline

    model = make_pipeline(sampling.RandomUnderSampler(random_state=0), SVC(**TIGHT))
    wide = blobs(90, 100, k=6)[0]
    ours, theirs = (
        module.cross_val_predict(model, wide, rare, method="decision_function")
        for module in (fastsvm, model_selection)
    )
    assert_allclose(ours, theirs, atol=1e-6)
