"""The scikit-learn contract of the linear estimators, and how they behave in a process."""

import doctest
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastsvm import LinearSVC, LinearSVR, l1_min_c
from fastsvm._linear.driver import LinearModel

CLASSIFIERS = [
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
]
MODELS = [*CLASSIFIERS, LinearSVR(), LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.1)]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)
every_classifier = pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)


def variant(model, **parameters):
    return clone(model).set_params(**parameters)


def tall(n_rows=150, n_classes=3, n_features=8):
    return make_classification(
        n_rows, n_features, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=0
    )


def wide(n_rows=300, n_classes=3):
    rng = np.random.default_rng(0)
    X = sp.csr_array(rng.random((n_rows, 3000)) < 0.02) / 8
    return X, (X @ rng.normal(size=(3000, n_classes))).argmax(axis=1)


@parametrize_with_checks([LinearSVC(), LinearSVR(), *CLASSIFIERS[1:]])
def test_estimator_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        estimator = variant(estimator, tol=1e-12)
    check(estimator)


@pytest.mark.parametrize("public", [LinearSVC, LinearSVR, l1_min_c])
def test_docstring_examples_run(public):
    example = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


# scikit-learn 1.6 misplaces Crammer-Singer's class weights, so only CVXPY judges those.
@pytest.mark.parametrize("model", CLASSIFIERS[:3], ids=repr)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [{0: 3.0, 1: 0.5}, "balanced"], ids=str)
def test_class_weights_mean_what_they_do_in_scikit_learn(model, n_classes, class_weight):
    X, y = tall(n_classes=n_classes)
    keep = (y != 0) | (np.arange(len(y)) % 3 == 0)
    ours = variant(model, C=0.05, tol=1e-8, max_iter=10**5, class_weight=class_weight)
    shared = {name: getattr(ours, name) for name in svm.LinearSVC().get_params()}
    theirs = svm.LinearSVC(**shared | {"random_state": 0}).fit(X[keep], y[keep])
    assert_allclose(
        ours.fit(X[keep], y[keep]).decision_function(X), theirs.decision_function(X), atol=1e-3
    )


def test_balanced_counts_a_weighted_row_as_repeats():
    X, y = tall()
    repeats = 1 + y * (np.arange(len(y)) % 3)
    model = LinearSVC(class_weight="balanced", tol=1e-10)
    expected = clone(model).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert_allclose(model.fit(X, y, repeats).coef_, expected.coef_, atol=1e-6)


@every_classifier
@pytest.mark.parametrize("n_classes", [3, 4])
def test_a_class_without_weight_is_as_good_as_removed(model, n_classes):
    X, y = tall(n_classes=n_classes)
    weighted = variant(model, class_weight="balanced").fit(X, y, y != 1)
    removed = variant(model, class_weight="balanced").fit(X[y != 1], y[y != 1])
    assert weighted.coef_.shape == (n_classes, X.shape[1])
    assert_array_equal(weighted.predict(10 * X), removed.predict(10 * X))


@pytest.mark.parametrize(("n_classes", "kept"), [(2, 0), (2, 1), (3, 1)])
def test_the_only_class_with_weight_is_always_predicted(n_classes, kept):
    X, y = tall(n_classes=n_classes)
    assert set(LinearSVC().fit(X, y, y == kept).predict(X)) == {kept}
    with pytest.raises(ValueError, match="two classes"):
        LinearSVC(fit_intercept=False).fit(X, y, y == kept)


@every_model
@pytest.mark.parametrize("data", [tall, wide])
def test_storage_does_not_change_the_optimum_or_the_data(model, data):
    X, y = data(60)
    single = sp.csr_array(X).toarray().astype(np.float32)
    expected = variant(model, tol=1e-8).fit(single.astype(np.float64), y)
    forms = [single, np.asfortranarray(single)]
    for dtype in np.float32, np.float64:
        for index in np.int32, np.int64:
            forms.append(matrix := sp.csr_array(single, dtype=dtype))
            matrix.indices = matrix.indices.astype(index)
            matrix.indptr = matrix.indptr.astype(index)
    for form in forms:
        (form.data if sp.issparse(form) else form).flags.writeable = False
        fitted = variant(model, tol=1e-8).fit(form, y)
        assert fitted.objective_ == pytest.approx(expected.objective_, rel=1e-8)
        assert_array_equal(sp.csr_array(form).toarray(), single)


def test_float32_is_not_copied():
    X, y = tall(5000, 2, 200)
    X = X.astype(np.float32)
    tracemalloc.start()
    LinearSVC().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * X.nbytes


@every_model
@pytest.mark.parametrize("data", [tall(6000, 2, 20), tall(2600, 3, 40), wide(1800, 9)], ids="abc")
def test_threads_do_not_change_a_bit(model, data):
    def fit(n_jobs):
        return variant(model, C=0.05, n_jobs=n_jobs).fit(*data).coef_

    with ThreadPoolExecutor(2) as pool:
        serial, threaded = pool.map(fit, [1, 3])
    assert_array_equal(serial, threaded)


@pytest.mark.parametrize("n_classes", [2, 5, 19])
@pytest.mark.parametrize(
    "store", [np.asarray, np.asfortranarray, np.float32, np.int8, np.uint8, np.int64, sp.csr_array]
)
def test_scores_are_the_products_with_the_weights(store, n_classes):
    X = np.random.default_rng(0).poisson(0.3, (3000, 70)).astype(np.float64)
    model = LinearSVC(n_jobs=3).fit(X[:200], np.arange(200) % n_classes)
    expected = X @ model.coef_.T + model.intercept_
    scores = model.decision_function(store(X))
    assert_allclose(scores, expected.squeeze(), atol=1e-12)
    assert_array_equal(model.predict(store(X)), scores.argmax(1) if n_classes > 2 else scores > 0)
    assert_array_equal(model.set_params(n_jobs=1).decision_function(store(X)), scores)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("sparse_weights", [False, True])
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (1.7e308, "overflow")]
)
def test_prediction_refuses_what_is_not_finite(value, message, sparse_weights, store, n_classes):
    X, y = tall(n_classes=n_classes)
    X[:, 0] = 0  # Its weight is zero, which must not hide a NaN.
    model = LinearSVC().fit(X, y)
    model.coef_ = 1e3 * model.coef_
    X[77, 0 if message != "overflow" else slice(None)] = value
    with pytest.raises(ValueError, match=message):
        (model.sparsify() if sparse_weights else model).predict(store(X))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("part", "value"), [("indices", 3000), ("indices", -1), ("indptr", -5), ("indptr", 10**9)]
)
def test_prediction_refuses_a_broken_sparse_matrix(part, value, n_classes):
    X, y = wide(n_classes=n_classes)
    model = LinearSVC().fit(X, y)
    getattr(X, part)[256] = value
    with pytest.raises(ValueError, match="broken structure"):
        model.predict(X)


@every_model
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, bool, np.int16])
@pytest.mark.parametrize("shape", [(200, 20), (20, 400)], ids=str)
def test_small_integers_give_the_model_of_their_values(model, dtype, shape):
    rng = np.random.default_rng(0)
    X = rng.integers(-2 if dtype is np.int8 else 0, 3, shape).astype(dtype)
    y, model = rng.integers(3, size=len(X)), variant(model, intercept_scaling=0.3, tol=1e-8)
    expected = clone(model).fit(X.astype(np.float64), y).objective_
    assert model.fit(X, y).objective_ == pytest.approx(expected, rel=1e-8)


def test_bytes_are_not_converted():
    X = np.random.default_rng(0).integers(2, size=(20_000, 400), dtype=np.uint8)
    tracemalloc.start()
    LinearSVC(C=0.01, n_jobs=1).fit(X, X[:, :2].sum(axis=1)).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


@every_classifier
def test_a_class_without_weight_does_not_win_a_tie(model):
    X, y = tall()
    model = variant(model, fit_intercept=False).fit(X, y, y > 0)
    assert model.predict(np.zeros((1, X.shape[1]))) != 0


def test_the_seed_is_used_and_the_global_generator_is_not():
    X, y = wide()
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    none, zero, one = (LinearSVC(random_state=seed).fit(X, y).coef_ for seed in (None, 0, 1))
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002
    assert np.array_equal(none, zero) and not np.array_equal(zero, one)


@every_model
@pytest.mark.parametrize("data", [tall, wide])
def test_warm_start_ends_at_the_cold_optimum(model, data):
    X, y = data(120, 4)
    warm = variant(model, warm_start=True).fit(X[:90], y[:90])
    for parameters, rows, labels in [
        ({}, X, y),
        ({"C": 5.0}, X, y),
        ({"C": 0.1, "fit_intercept": False}, X, y),
        ({"fit_intercept": True}, 100 * X[:70], y[::-1][:70]),
        ({}, X, y % 2),
        ({}, X[:, :5], y % 2),
    ]:
        warm.set_params(**parameters).fit(rows, labels)
        cold = variant(warm, warm_start=False).fit(rows, labels)
        assert warm.objective_ == pytest.approx(cold.objective_, rel=2e-5)


@every_model
@pytest.mark.parametrize("data", [tall, wide])
def test_warm_start_saves_iterations(model, data):
    warm = variant(model, warm_start=True).fit(*data())
    cold_iterations = warm.n_iter_
    assert warm.fit(*data()).n_iter_ < cold_iterations


@every_model
def test_sparsify_and_densify_keep_the_predictions(model):
    X, y = tall()
    model = clone(model).fit(X, y)
    coef, expected = model.coef_, model.predict(X)
    assert sp.issparse(model.sparsify().coef_)
    for rows in X, sp.csr_array(X):
        assert_allclose(pickle.loads(pickle.dumps(model)).predict(rows), expected)
    assert_array_equal(model.densify().coef_, coef)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="needs scikit-learn 1.9")
@pytest.mark.parametrize(("name", "kind"), [("spmatrix", sp.csr_matrix), ("sparray", sp.csr_array)])
def test_sparsify_follows_the_sparse_interface(name, kind):
    with sklearn.config_context(sparse_interface=name):
        assert type(LinearSVC().fit(*tall()).sparsify().coef_) is kind


@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(penalty="l1", loss="hinge"),
        LinearSVC(penalty="l1", dual=True),
        LinearSVC(loss="hinge", dual=False),
        LinearSVR(dual=False),
    ],
    ids=repr,
)
def test_what_scikit_learn_does_not_support_is_refused(model):
    with pytest.raises(ValueError, match="Unsupported set of arguments"):
        model.fit(*tall())


@every_model
@pytest.mark.parametrize("data", [tall, wide])
def test_overflow_is_an_error(model, data):
    X, y = data()
    with pytest.raises(ValueError, match="too large"):
        clone(model).fit(X * 1e200, y)


def test_a_fit_that_rounding_defeats_says_so():
    X, y = tall()
    with pytest.warns(ConvergenceWarning, match="stalled.*StandardScaler"):
        model = LinearSVC(C=1e40).fit(X, y)
    assert model.fit_status_ == 1 and model.score(X, y) > 0.5


def test_l1_min_c_matches_scikit_learn_and_refuses_bad_input():
    X, y = tall()
    assert l1_min_c(X, y, loss="log") == pytest.approx(svm.l1_min_c(X, y, loss="log"))
    with pytest.raises(ValueError, match="Ill-posed"):
        l1_min_c([[0], [0]], [0, 1])
    with pytest.raises(ValueError, match="'loss' parameter"):
        l1_min_c(X, y, loss="hinge")


@every_classifier
def test_ctrl_c_cuts_a_fit_short_and_leaves_the_estimator_unfitted(model, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.random((3000, 600)), np.arange(3000) % 40
    model, finished = variant(model, C=1e3), []
    monkeypatch.setattr(LinearModel, "of", lambda *parts: finished.append(parts))
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            model.fit(X, y)
    finally:
        timer.cancel()
    assert not finished and not hasattr(model, "classes_")


def test_verbose_prints_through_python(capsys):
    LinearSVC(verbose=1).fit(*tall())
    assert "converged" in capsys.readouterr().out


_SHORT_OF_MEMORY = """
import resource, numpy as np, fastsvm
X = np.random.default_rng(0).normal(size=(3000, 200))
model = fastsvm.LinearSVC()
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 30 * 2**20,) * 2)
try:
    model.fit(X, X[:, :3].argmax(axis=1))
except MemoryError:
    pass
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_fit_ends_when_blas_has_no_room_for_its_buffer():
    subprocess.run([sys.executable, "-c", _SHORT_OF_MEMORY], check=True, timeout=60)
