"""The validation loops must give what scikit-learn's give around the same estimator."""

import inspect

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn import model_selection, svm
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning, UnsetMetadataPassedError
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedKFold,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsvm
from fastsvm import SVC, SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM
from fastsvm._search import loop
from problems import blobs

X, y = blobs(60, 5, k=3)
two = (y == 0).astype(int)
target = np.sin(X[:, 0]) + X[:, 1]
weights = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(y))
groups = np.arange(60) // 10
TIGHT = {"tol": 1e-9}
FUNCTIONS = ["cross_validate", "cross_val_score", "cross_val_predict", "permutation_test_score"]
fingerprint = make_scorer(
    lambda y, values: np.sin(values).mean(), response_method=("decision_function", "predict")
)


def both(name, *arguments, **options):
    return [getattr(module, name)(*arguments, **options) for module in (fastsvm, model_selection)]


@pytest.mark.parametrize("name", [*FUNCTIONS, "RandomizedSearchCV"])
def test_signatures_are_scikit_learns(name):
    ours, theirs = (
        [
            (each.name, each.kind, repr(each.default))
            for each in inspect.signature(getattr(module, name)).parameters.values()
            if each.name != "fit_params"  # Gone since 1.7.
        ]
        for module in (fastsvm, model_selection)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    ("model", "rows", "targets"),
    [
        (SVC(**TIGHT), X, y),
        (SVC(class_weight="balanced", C=9, **TIGHT), sp.csr_array(X), two),
        (SVC(kernel="precomputed", **TIGHT), rbf_kernel(X), np.array(list("abc"))[y]),
        (SVC(kernel="precomputed", **TIGHT), rbf_kernel(X).astype(np.float32), y),
        (SVC(kernel="precomputed", **TIGHT), np.asfortranarray(rbf_kernel(X)), y),
        (NuSVC(nu=0.3, **TIGHT), pd.DataFrame(X), pd.Series(y, index=y + 7)),
        (SVR(**TIGHT), X.tolist(), target),
        (SVR(**TIGHT), X, np.c_[target, y]),
        (NuSVR(**TIGHT), X, target),
        (LinearSVC(**TIGHT), X, y),
        (make_pipeline(StandardScaler(), SVC(**TIGHT)), X, y),
        (Ridge(), X, target),
    ],
)
def test_every_function_with_every_kind_of_estimator(model, rows, targets):
    options = {"scoring": {"own": fingerprint}, "return_train_score": True, "return_indices": True}
    ours, theirs = both("cross_validate", model, rows, targets, **options)
    assert list(ours) == list(theirs)
    for key in ("test_own", "train_own"):
        assert_allclose(ours[key], theirs[key], atol=1e-5)
    np.testing.assert_equal(ours["indices"], theirs["indices"])
    assert_allclose(*both("cross_val_score", model, rows, targets), atol=1e-5)
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    cv = KFold(6, shuffle=True, random_state=0)
    found = both("cross_val_predict", model, rows, targets, cv=cv, method=method)
    assert_allclose(*found, atol=1e-4)
    found = both("permutation_test_score", model, rows, targets, n_permutations=3, cv=3)
    assert_allclose(*map(np.hstack, found), atol=1e-5)


def test_results_are_those_of_scikit_learns_own_machine():
    ours = fastsvm.permutation_test_score(SVC(**TIGHT), X, y, n_permutations=10)
    theirs = model_selection.permutation_test_score(svm.SVC(**TIGHT), X, y, n_permutations=10)
    assert_array_equal(np.hstack(ours), np.hstack(theirs))


@pytest.mark.parametrize(
    "make_cv",
    [
        lambda random: 4,
        lambda random: StratifiedKFold(7, shuffle=True, random_state=1),
        lambda random: StratifiedKFold(3, shuffle=True, random_state=random),
        lambda random: RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        lambda random: ShuffleSplit(2, test_size=0.3, random_state=random),
        lambda random: GroupKFold(3),
    ],
)
def test_permutations_have_scikit_learns_draws_and_folds(monkeypatch, make_cv):
    monkeypatch.setattr(loop, "_ROWS_PER_ROUND", 25 * len(y))
    found = []
    for module in (fastsvm, model_selection):
        cv = make_cv(random := np.random.RandomState(0))
        found.append(
            module.permutation_test_score(
                SVC(**TIGHT),
                X[3:-1],
                y[3:-1] * (np.arange(56) > 9),
                groups=groups[3:-1] if isinstance(cv, GroupKFold) else None,
                cv=cv,
                n_permutations=12,
                random_state=random,
                scoring=fingerprint,
            )
        )
    assert_allclose(*map(np.hstack, found), atol=1e-6)


def test_shuffling_that_changes_nothing_is_reported():
    with pytest.warns(UserWarning, match="single value of `y`"):
        found = fastsvm.permutation_test_score(
            SVC(), X, groups % 2, groups=groups, cv=GroupKFold(3), n_permutations=9
        )
    assert found[2] == 1


def test_a_random_search_has_scikit_learns_draws():
    space = {"C": loguniform(1, 100), "gamma": loguniform(0.01, 1), "kernel": ["rbf", "laplacian"]}
    tables = []
    for module in (fastsvm, model_selection):
        random = np.random.RandomState(0)
        cv = KFold(5, shuffle=True, random_state=random)
        search = module.RandomizedSearchCV(
            SVC(**TIGHT), space, n_iter=6, cv=cv, scoring=fingerprint, random_state=random
        )
        tables.append((search.fit(X, y).cv_results_, search.best_params_, set(vars(search))))
    (ours, our_best, names), (theirs, their_best, their_names) = tables
    assert (list(ours), ours["params"], our_best) == (list(theirs), theirs["params"], their_best)
    assert names == {name for name in their_names if not name.startswith("_")}
    assert_allclose(ours["split3_test_score"], theirs["split3_test_score"], atol=1e-6)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba"])
def test_predictions_of_each_method(method):
    model = SVC(probability=True, C=5, **TIGHT)
    assert_allclose(*both("cross_val_predict", model, X, y + 4, method=method), atol=1e-5)


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", "average_precision", "f1"])
def test_scorers_of_a_model_with_probabilities(scoring):
    model = SVC(probability=True, C=5, **TIGHT)
    assert_allclose(*both("cross_val_score", model, X, two, scoring=scoring), atol=1e-5)


def test_predictions_without_targets():
    found = both("cross_val_predict", OneClassSVM(**TIGHT), X, method="decision_function")
    assert_allclose(*found, atol=1e-6)


def test_a_class_that_a_fold_lacks_gets_the_lowest_value():
    rare = np.r_[-1, y[1:]]
    for method in ("predict_proba", "decision_function"):
        with pytest.warns(RuntimeWarning, match="Number of classes"):
            model = SVC(probability=True, C=5, **TIGHT)
            found = both("cross_val_predict", model, X, rare, cv=KFold(5), method=method)
        assert_allclose(*found, atol=1e-5)
    with pytest.raises(ValueError, match="no column for each"):
        fastsvm.cross_val_predict(SVC(), X, np.r_[-1, two[1:]], cv=KFold(5), method=method)


def test_returned_models_are_whole():
    model = make_pipeline(StandardScaler(), SVC(probability=True, C=5, **TIGHT))
    ours, theirs = both("cross_validate", model, X, y, cv=2, return_estimator=True)
    for first, second in zip(ours["estimator"], theirs["estimator"], strict=True):
        assert first[-1].get_params() == second[-1].get_params()
        assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-5)


def test_weights_and_groups_with_and_without_routing():
    options = {"cv": GroupKFold(6), "params": {"sample_weight": weights}}
    assert_allclose(*both("cross_val_score", SVR(**TIGHT), X, target, groups=groups, **options))
    options["params"]["groups"] = groups
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVR(**TIGHT).set_fit_request(sample_weight=True)
        assert_allclose(*both("cross_val_predict", model, X, target, **options), atol=1e-6)
        model.set_score_request(sample_weight=True)
        assert_allclose(*both("cross_val_score", model, X, target, **options), atol=1e-6)
        scoring = {"a": get_scorer("r2").set_score_request(sample_weight=True)}
        ours, theirs = both("cross_validate", model, X, target, scoring=scoring, **options)
        assert_allclose(ours["test_a"], theirs["test_a"], atol=1e-6)
        model.set_fit_request(sample_weight=None)
        with pytest.raises(UnsetMetadataPassedError):
            fastsvm.cross_val_score(model, X, target, **options)
        with pytest.raises(ValueError, match="inside `params`"):
            fastsvm.cross_val_score(model, X, target, groups=groups)


def test_failed_and_unconverged_folds_are_reported():
    lone = (np.arange(60) == 0).astype(int)
    with pytest.warns(FitFailedWarning, match="1 fits failed out of a total of 60"):
        found = both("cross_val_score", SVC(), X, lone, cv=LeaveOneOut(), error_score=-7)
    assert_array_equal(*found)
    with pytest.raises(ValueError, match="number of classes"):
        fastsvm.cross_val_predict(SVC(), X, lone, cv=KFold(5))
    with pytest.warns(ConvergenceWarning, match="5 of 5 fits"):
        fastsvm.cross_val_score(SVC(max_iter=2), X, y)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cross_validate", {"error_score": "ignore"}, "'error_score' parameter"),
        ("cross_validate", {"cv": []}, "no splits"),
        ("cross_validate", {"estimator": SVC(C=-1)}, "All the 5 fits failed"),
        ("cross_validate", {"X": X[:9]}, "inconsistent numbers"),
        ("cross_val_score", {"scoring": ["accuracy"]}, "'scoring' parameter"),
        ("cross_val_score", {"scoring": lambda *_: {"a": 1}}, "one number"),
        ("cross_val_predict", {"cv": ShuffleSplit(2)}, "partitions"),
        ("cross_val_predict", {"method": "transform"}, "'method' parameter"),
        ("permutation_test_score", {"n_permutations": 0}, "'n_permutations' parameter"),
        ("permutation_test_score", {"y": None}, "'y' parameter"),
        ("permutation_test_score", {"X": X + np.inf}, "infinity"),
    ],
)
def test_errors_name_their_cause(name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(fastsvm, name)(**{"estimator": SVC(), "X": X, "y": y} | options)


def test_pipelines_give_the_same_bits_on_joblibs_workers():
    model = make_pipeline(StandardScaler(), SVR())
    with joblib.parallel_config(backend="threading"):  # Processes take seconds to start.
        found = [fastsvm.cross_val_predict(model, X, target, cv=9, n_jobs=n) for n in (1, 2)]
    assert_array_equal(*found)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, pd.DataFrame])
@pytest.mark.parametrize("scoring", [None, "f1_macro", "accuracy"])
def test_several_labels(container, scoring):
    labels = container(np.c_[y == 0, y < 2, X[:, 4] > 0].astype(int))
    model = make_pipeline(StandardScaler(), SVC(**TIGHT))
    if not sp.issparse(labels):  # Only scikit-learn's searches take those.
        assert_allclose(*both("cross_val_score", model, X, labels, scoring=scoring))
    for estimator, grid in ((model, {"svc__C": [1, 9]}), (model[-1], {"C": [1]})):
        searches = both("GridSearchCV", estimator, grid, scoring=scoring, error_score="raise")
        assert_allclose(*(s.fit(X, labels).cv_results_["mean_test_score"] for s in searches))


@pytest.mark.filterwarnings("ignore:The best point is on the edge")
def test_the_default_grid_takes_several_labels():
    labels = np.c_[y == 0, y < 2].astype(int)
    assert fastsvm.GridSearchCV(SVC(), cv=2).fit(X, labels).predict(X).shape == labels.shape
