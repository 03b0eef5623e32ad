"""The search must give what scikit-learn's gives around the same estimator."""

import pickle
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import fastsvm
from fastsvm import SVC, SVDD, SVR, GridSearchCV, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

X, y = make_classification(
    150, 6, n_informative=4, n_classes=3, weights=[0.5, 0.3], flip_y=0.1, random_state=0
)
two = y % 2
target = make_friedman1(150, 6, random_state=0)[1] / 5 + X[:, 0]
weights = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(y))
TIGHT = {"tol": 1e-8}
C_GAMMA = {"C": [10, 0.1, 1, 1000], "gamma": ["scale", 0.02, 1.0]}
# With every variable at a bound the intercept is not unique, and a fit's rounding picks it.
LARGE_C = C_GAMMA | {"C": [10, 3, 1000]}
NU_GAMMA = {"nu": [0.1, 0.3, 0.2], "gamma": ["scale", 0.5]}
only_new_scikit_learn = pytest.mark.skipif(
    sklearn.__version__.startswith("1.6"), reason="its search does not weight scores"
)


@fastsvm.kernel
def gaussian(A, B, width=1.0):
    return rbf_kernel(A, B, gamma=1 / width)


def dot(y, values):
    return y @ values


def mean_decision(model, X, y=None):
    return model.decision_function(X).mean()


def compare(estimator, grid, X, y, fit=None, atol=1e-5, **options):
    options = {"cv": 3, "error_score": "raise"} | options
    ours = GridSearchCV(estimator, grid, **options).fit(X, y, **fit or {})
    theirs = model_selection.GridSearchCV(estimator, grid, **options).fit(X, y, **fit or {})
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        found = ours.cv_results_[key]
        if key.startswith("param_"):
            assert found.dtype == expected.dtype
            assert found.tolist() == expected.tolist()
        elif key.startswith(("split", "mean_test", "std_test", "mean_train")):
            assert_allclose(found, expected, atol=atol, err_msg=key)
    public = {name for name in vars(theirs) if not name.startswith("_")}
    assert set(vars(ours)) == public | {"param_grid_"}
    return ours, theirs


@pytest.mark.parametrize(
    ("estimator", "grid", "targets", "scoring"),
    [
        (SVC(**TIGHT), C_GAMMA, y, None),
        (SVC(**TIGHT), C_GAMMA, two, "roc_auc"),
        (SVC(class_weight="balanced", **TIGHT), LARGE_C, y, mean_decision),
        (SVC(break_ties=True, **TIGHT), C_GAMMA, np.array(list("abc"))[y], "f1_macro"),
        (SVC(probability=True, **TIGHT), LARGE_C, y, "neg_log_loss"),
        (SVC(probability=True, **TIGHT), C_GAMMA, two, "neg_brier_score"),
        (
            SVC(**TIGHT),
            [
                {"kernel": ["linear", "sigmoid", "laplacian"], "C": [0.1, 3]},
                {"kernel": ["poly"], "degree": [2, 3], "coef0": [1.0], "C": [0.1, 3]},
                {"C": [np.inf, 1], "gamma": [1]},
            ],
            two,
            "average_precision",
        ),
        (SVC(kernel=gaussian, **TIGHT), {"kernel__width": [1, 9], "C": [1, 9]}, y, None),
        (NuSVC(**TIGHT), NU_GAMMA, two, "roc_auc"),
        (SVR(**TIGHT), C_GAMMA | {"epsilon": [0.0, 0.3]}, target, None),
        (SVR(**TIGHT), C_GAMMA, np.c_[target, X[:, 1]], None),
        (NuSVR(**TIGHT), C_GAMMA, target, "neg_mean_squared_error"),
        (OneClassSVM(**TIGHT), NU_GAMMA, None, mean_decision),
        (SVDD(**TIGHT), NU_GAMMA, target, make_scorer(dot, response_method="decision_function")),
        (LinearSVC(**TIGHT), {"C": [0.01, 1, 9], "penalty": ["l1", "l2"]}, y, None),
        (LinearSVR(tol=1e-12), {"C": [0.01, 1, 9]}, target, "neg_mean_absolute_error"),
        (Ridge(), {"alpha": [1, 90]}, target, None),
    ],
)
def test_every_estimator(estimator, grid, targets, scoring):
    compare(estimator, grid, X, targets, scoring=scoring, return_train_score=True)


@pytest.mark.parametrize(
    "convert", [sp.coo_matrix, sp.csr_array, pd.DataFrame, np.float32, np.ndarray.tolist]
)
def test_every_container(convert):
    compare(SVC(**TIGHT), C_GAMMA, convert(X), pd.Series(y, index=y + 7))


def test_precomputed_kernel():
    compare(SVC(kernel="precomputed", **TIGHT), {"C": [1, 9]}, rbf_kernel(X), y)


def test_splits_of_any_form():
    rng = np.random.default_rng(0)
    bootstrap = (rng.integers(150, size=150), list(range(-40, 0)))
    mask = rng.random(150) < 0.7
    compare(SVC(**TIGHT), C_GAMMA, X, y, cv=[bootstrap, (mask, ~mask)])
    compare(SVC(**TIGHT), C_GAMMA, X, y, {"groups": np.arange(150) % 7}, cv=GroupKFold(3))
    order = np.argsort(y, kind="stable")  # The last fold then trains without a class.
    compare(SVC(**TIGHT), C_GAMMA, X[order], y[order], cv=KFold(3))


@only_new_scikit_learn
@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
def test_sample_weight_reaches_the_fit_and_the_scorers_that_take_it():
    fit = {"sample_weight": weights}
    compare(SVC(**TIGHT), C_GAMMA, X, y, fit)
    compare(SVC(**TIGHT), C_GAMMA, X, y, fit, scoring=mean_decision)
    scoring = {"r2": "r2", "max": "neg_max_error"}
    compare(SVR(**TIGHT), C_GAMMA, X, target, fit, scoring=scoring, refit="r2")


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVC(**TIGHT).set_fit_request(sample_weight="a")
        model.set_score_request(sample_weight="b")
        fit = {"a": weights, "b": weights[::-1]}
        compare(model, {"C": [1, 9]}, X, y, fit)
        scaler = StandardScaler().set_fit_request(sample_weight="b")
        scoring = {
            "weighted": get_scorer("accuracy").set_score_request(sample_weight="a"),
            "plain": get_scorer("accuracy").set_score_request(sample_weight=False),
        }
        pipeline = make_pipeline(scaler, model)
        compare(pipeline, {"svc__C": [1, 9]}, X, y, fit, scoring=scoring, refit=False)
        compare(model, {"C": [1, 9]}, X, y, {"a": weights}, scoring=scoring, refit=False)


def test_pipeline_with_a_grid_over_every_step():
    pipeline = Pipeline([("scale", StandardScaler()), ("pca", PCA()), ("svm", SVC())])
    grid = [
        {"pca__n_components": [2, 4], "svm__C": [1, 9], "svm__gamma": [0.1, 1], "svm__tol": [1e-8]},
        {"pca": ["passthrough"], "svm": [LinearSVC(**TIGHT), SVC(**TIGHT)], "svm__C": [1, 9]},
    ]
    scoring = {"f1": make_scorer(f1_score, average="macro"), "own": mean_decision}
    fit = {"svm__sample_weight": weights, "scale__sample_weight": weights[::-1]}
    ours, theirs = compare(pipeline, grid, X, y, fit, scoring=scoring, refit="f1")
    assert ours.best_params_ == theirs.best_params_


def test_earlier_steps_see_only_training_rows_once_on_the_calling_thread():
    seen = []

    class Spy(FunctionTransformer):
        def fit(self, X, y=None):
            seen.append((threading.get_ident(), X.tolist()))
            return self

    cv = ShuffleSplit(2, random_state=0)
    grid = {"svc__C": [1, 9], "svc__gamma": [0.1, 1], "spy__validate": [False, True]}
    GridSearchCV(make_pipeline(Spy(), SVC()), grid, cv=cv, refit=False, n_jobs=2).fit(X, y)
    assert seen == 2 * [(threading.get_ident(), X[train].tolist()) for train, _ in cv.split(X)]


def test_a_callable_scorer_gets_a_real_model():
    def scoring(model, X, y):
        copy = pickle.loads(pickle.dumps(model))
        assert not copy.warm_start
        assert copy.n_jobs is None
        return {"C": copy.C, "objective": copy.objective_.sum() / copy.C, "hit": copy.score(X, y)}

    compare(SVC(**TIGHT), C_GAMMA, X, y, scoring=scoring, refit="hit")


def test_the_fitted_search_behaves_as_its_best_estimator():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    ours, theirs = compare(SVC(probability=True, **TIGHT), C_GAMMA, frame, y)
    ours = pickle.loads(pickle.dumps(ours))
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert_array_equal(ours.cv_results_["rank_test_score"], theirs.cv_results_["rank_test_score"])
    assert ours.score(frame, y) == theirs.score(frame, y)
    for method in ("predict", "predict_proba", "decision_function"):
        assert_array_equal(getattr(ours, method)(frame), getattr(theirs, method)(frame))
    assert list(ours.feature_names_in_) == list("abcdef")
    assert not hasattr(clone(ours), "cv_results_")
    assert not hasattr(ours.set_params(refit=False).fit(X, y), "best_estimator_")


def test_callable_refit_and_nesting():
    ours, _ = compare(SVC(**TIGHT), C_GAMMA, X, y, refit=lambda results: 4)
    assert ours.best_index_ == 4
    scores = [
        cross_val_score(search(SVC(**TIGHT), C_GAMMA, cv=2), X, y, cv=2)
        for search in (GridSearchCV, model_selection.GridSearchCV)
    ]
    assert_array_equal(*scores)


def test_failed_fits_get_the_error_score_and_spare_the_rest():
    grid = {"nu": [0.2, 0.99, -1, "x"], "gamma": [0.1, -1]}
    with pytest.warns(FitFailedWarning, match="21 fits failed out of a total of 24"):
        compare(NuSVC(**TIGHT), grid, X, y, error_score=-7)
    with pytest.raises(ValueError, match="nu is infeasible"):
        GridSearchCV(NuSVC(), {"nu": [0.2, 0.99]}, error_score="raise").fit(X, y)
    pipeline = make_pipeline(PCA(), SVC(**TIGHT))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours, _ = compare(pipeline, {"pca__n_components": [9, 2]}, X, y, error_score=np.nan)
    assert ours.cv_results_["rank_test_score"].tolist() == [2, 1]
    assert "n_components=9" in str(caught[0].message)


def test_a_bad_row_fails_the_fits_that_train_on_it_and_the_scores_that_use_it():
    bad = X.copy()
    bad[0, 0] = np.nan
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="Scoring failed"):
        compare(SVC(), {"C": [1, 9]}, bad, y, error_score=0, refit=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_grid": {"C": [-1]}}, "All the 5 fits failed"),
        ({"param_grid": {"c": [1]}}, "Invalid parameter 'c'"),
        ({"param_grid": []}, "no candidates"),
        ({"param_grid": 3}, "'param_grid' parameter"),
        ({"cv": []}, "no splits"),
        ({"scoring": ["accuracy", "f1_macro"]}, "refit must be set to a scorer key"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"scoring": lambda *_: "good"}, "must return a number"),
        ({"error_score": "ignore"}, "'error_score' parameter"),
        ({"estimator": Ridge(), "param_grid": None}, "no default grid for Ridge"),
    ],
)
def test_errors_name_their_cause(options, message):
    search = GridSearchCV(**{"estimator": SVC(), "param_grid": {"C": [1]}} | options)
    with pytest.raises(ValueError, match=message):
        search.fit(X, y)
    assert not hasattr(search, "cv_results_")


def test_truncated_fits_are_those_of_the_estimator_and_are_reported():
    with pytest.warns(ConvergenceWarning) as caught:
        compare(SVC(max_iter=5), C_GAMMA, X, y, scoring=mean_decision, atol=1e-9)
    assert "36 of 36 fits did not converge" in str(caught[0].message)


def test_steps_that_overwrite_their_input_spoil_no_other_candidate():
    scores = []
    for copy in (False, True):
        pipeline = make_pipeline(StandardScaler(copy=copy), Ridge(copy_X=copy))
        search = GridSearchCV(pipeline, {"ridge__alpha": [1, 90]}, refit=False)
        scores.append(search.fit(X, target).cv_results_["mean_test_score"])
    assert_allclose(*scores)


def test_progress(capsys):
    GridSearchCV(SVC(), {"C": [1, 2]}).fit(X, y)
    assert not capsys.readouterr().out
    GridSearchCV(SVC(), {"C": [1, 2]}, verbose=1).fit(X, y)
    assert "10/10 fits" in capsys.readouterr().out
    GridSearchCV(SVC(), {"C": [1, 2]}, verbose=2).fit(X, y)
    assert capsys.readouterr().out.count("C=2; score=0.") == 5


def test_scikit_learns_callbacks_see_every_fit():
    callback = pytest.importorskip("sklearn.callback")
    tasks = []

    class Recorder(callback.FitCallback):
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context):
            tasks.append(context.task_name)

    search = GridSearchCV(SVC(), {"C": [1, 2]}, cv=2).set_callbacks(Recorder()).fit(X, y)
    assert search.param_grid_ == {"C": [1, 2]}
    assert tasks.count("candidate-split-evaluation") == 4


def test_a_scorers_error_names_the_estimator():
    search = GridSearchCV(SVC(), {"C": [1, 2]}, scoring="neg_log_loss", error_score="raise")
    with pytest.raises(AttributeError, match=r"^SVC has none of the following"):
        search.fit(X, y)
