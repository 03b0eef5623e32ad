"""Awkward input gives the same model as clean input, and bad input a clear error."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastsvm
from judge import assert_optimal, kernel_matrix
from problems import MACHINES, blobs, make, outputs, problem_for


def read_only(X):
    X = X.copy()
    for array in (X.data, X.indices, X.indptr) if sp.issparse(X) else (X,):
        array.flags.writeable = False
    return X


def with_int64(X):
    S = sp.csr_array(X)
    S.indices, S.indptr = S.indices.astype(np.int64), S.indptr.astype(np.int64)
    return S


def unsorted(X):
    S = sp.csr_matrix(X[:, ::-1])
    return sp.csr_matrix((S.data, X.shape[1] - 1 - S.indices, S.indptr), shape=S.shape)


def duplicated(X):
    S = sp.csr_matrix(X)
    return sp.csr_matrix((S.data.repeat(2) / 2, S.indices.repeat(2), S.indptr * 2), shape=S.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "read-only": read_only,
    "float32": np.float32,
    "int8": np.int8,
    "big-endian": lambda X: X.astype(">f8"),
    "list": np.ndarray.tolist,
    "csr": lambda X: read_only(sp.csr_array(X)),
    "csr-float32": lambda X: sp.csr_array(np.float32(X)),
    "csr-int64": with_int64,
    "csr-unsorted": unsorted,
    "csr-duplicates": duplicated,
    "csc": sp.csc_matrix,
    "coo": sp.coo_array,
}


def contents(X):
    return (
        [np.copy(getattr(X, name, 0)) for name in ("data", "indices", "indptr")]
        if sp.issparse(X)
        else [np.copy(X)]
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model_and_is_left_unchanged(form, kernel):
    X, y = problem_for("SVC", 300, 150, k=3, density=0.1)
    X = np.round(2 * X)
    given = FORMS[form](X)
    before = contents(given)
    plain, other = (fastsvm.SVC(kernel=kernel, tol=1e-9).fit(A, y) for A in (X, given))
    expected = plain.decision_function(X)
    for model, A in ((other, given), (other, X), (plain, given)):
        assert_allclose(model.decision_function(A), expected, atol=1e-6)
    for now, then in zip(contents(given), before, strict=True):
        assert_array_equal(now, then)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian"])
def test_more_columns_than_int32_holds(kernel):
    X, y = problem_for("SVC", 300, 200, density=0.05)
    X[:250, -20:] = 0  # Some columns appear only in the new rows.
    narrow = sp.csr_array(X)
    wide = sp.csr_array(
        (narrow.data, narrow.indices.astype(np.int64) * 2**26, narrow.indptr), shape=(300, 2**34)
    )
    few, many = (
        fastsvm.SVC(kernel=kernel, gamma=0.1, tol=1e-9).fit(A[:250], y[:250])
        for A in (narrow, wide)
    )
    assert_allclose(many.decision_function(wide), few.decision_function(narrow), atol=1e-6)
    if kernel == "linear":
        assert_array_equal(many.coef_.indices // 2**26, few.coef_.indices)


@pytest.mark.parametrize("name", MACHINES)
@pytest.mark.parametrize(
    "X", [np.zeros((400, 3)), np.full((400, 90), 0.1), sp.csr_array((400, 999))]
)
def test_constant_data_fits(name, X):
    y = np.arange(400) % 2
    model = make(name).fit(X, y)
    assert model._gamma == 1
    assert np.ptp(outputs(model, X)) < 1e-9


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_model_with_no_support_vectors_predicts_its_intercept(kernel, convert):
    X = convert(problem_for("SVR", 300, 150, density=0.1)[0])
    model = fastsvm.SVR(kernel=kernel).fit(X, np.full(300, 7.0))
    assert len(model.support_) == 0
    assert_array_equal(model.predict(X), 7.0)


@pytest.mark.parametrize("name", MACHINES)
@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0.0, np.nan], [1, 1]], "NaN"),
        (np.array([[0.0, np.inf], [1, 1]]), "infinity"),
        (sp.csr_array([[0.0, np.nan], [1, 1]]), "NaN"),
        (np.empty((0, 2)), "0 sample"),
        (np.empty((2, 0)), "0 feature"),
        (np.array([1.0, 2.0]), "2D array"),
        (np.array([[1e200, 0], [-1e200, 0]]), "overflow"),
    ],
)
def test_bad_samples_are_refused(name, X, message):
    with pytest.raises(ValueError, match=message):
        make(name).fit(X, [0, 1])


@pytest.mark.parametrize("container", [sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize(
    ("part", "position", "value"),
    [
        ("indices", 3, 99),
        ("indices", 0, -1),
        ("indptr", 2, 10**6),
        ("indptr", -1, 10**6),
        ("indptr", -1, 0),
    ],
)
def test_a_broken_sparse_structure_is_refused(container, part, position, value):
    X, y = blobs()
    model, broken = fastsvm.SVC().fit(X, y), container(X)
    getattr(broken, part)[position] = value
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="broken structure"):
            call(broken)


@pytest.mark.parametrize(
    ("name", "y", "weights", "message"),
    [
        ("SVC", [1, 1, 1, 1], None, "number of classes"),
        ("SVC", [0, 1, 0], None, "inconsistent numbers"),
        ("SVC", [0.5, 1.2, 0, 1], None, "continuous"),
        ("SVR", np.array([0, 1, np.nan, 1]), None, "NaN"),
        ("SVR", [0, 1, 0, 1], [1, np.nan, 1, 1], "sample_weight contains NaN"),
        ("SVR", [0, 1, 0, 1], [1, 1], "inconsistent numbers"),
        ("SVC", [0, 1, 0, 1], [1, 0, 1, 0], "same class"),
    ],
)
def test_bad_targets_and_weights_are_refused(name, y, weights, message):
    with pytest.raises(ValueError, match=message):
        make(name).fit(np.eye(4), y, weights)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("SVC", "C", 0),
        ("SVC", "C", np.nan),
        ("NuSVR", "C", np.inf),
        ("SVC", "gamma", -1),
        ("SVC", "kernel", "gauss"),
        ("SVC", "degree", 2.5),
        ("SVC", "tol", 0),
        ("SVC", "n_jobs", 0),
        ("SVC", "cache_size", -1),
        ("SVC", "class_weight", {0: -1}),
        ("SVR", "epsilon", -0.1),
        ("OneClassSVM", "nu", 1.1),
    ],
)
def test_a_parameter_out_of_range_is_named(name, parameter, value):
    with pytest.raises(ValueError, match=parameter):
        make(name, **{parameter: value}).fit(*blobs())


def test_infeasible_nu_names_the_limit_before_any_kernel_work():
    X, y = blobs()[0], np.arange(60) < 6
    with pytest.raises(ValueError, match=r"infeasible.*at most 0\.2\."):
        fastsvm.NuSVC(kernel=lambda A, B: pytest.fail("evaluated")).fit(X, y)
    assert_optimal(fastsvm.NuSVC(nu=0.2).fit(X, y), X, y)


def test_a_regression_target_is_too_many_classes():
    with pytest.raises(ValueError, match=r"20000 classes.*SVR"):
        fastsvm.SVC().fit(np.zeros((20_000, 1)), np.arange(20_000))


def test_chi2_refuses_negative_values():
    X, y = blobs()
    with pytest.raises(ValueError, match="Negative"):
        fastsvm.SVC(kernel="chi2").fit(X, y)
    with pytest.raises(ValueError, match="Negative"):
        fastsvm.SVC(kernel="chi2").fit(np.abs(X), y).predict(X)


@pytest.mark.parametrize("kernel", ["poly", "linear"])
@pytest.mark.parametrize("method", ["predict", "decision_function"])
def test_overflow_in_prediction_is_an_error(method, kernel):
    model = fastsvm.SVC(kernel=kernel).fit(*blobs())
    with pytest.raises(ValueError, match="overflow"):
        getattr(model, method)(np.array([[-1.7e308, 1.7e308, 0, 0]]))


@pytest.mark.parametrize("name", MACHINES)
def test_integer_weights_act_as_repeats_and_zeros_as_removal(name):
    X, y = problem_for(name)
    weights = np.random.default_rng(1).integers(0, 4, size=60)
    model = make(name, gamma=0.3, tol=1e-9, nu=0.31)
    repeated = copy.copy(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    model.fit(X, y, weights)
    assert_allclose(outputs(model, X), outputs(repeated, X), atol=1e-6)
    assert_array_equal(X[model.support_], model.support_vectors_)
    assert weights[model.support_].all()


@pytest.mark.parametrize("absent", [[0], [1], [3], [0, 2]])
@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_a_class_with_no_weight_keeps_its_place_and_never_wins(kernel, name, absent):
    X, y = blobs(120, k=4, separation=6)
    X = kernel_matrix("rbf", X, X, 0.1) if kernel == "precomputed" else X
    present = ~np.isin(y, absent)
    model = make(name, kernel=kernel, probability=True).fit(X, y, 1.0 * present)
    assert_array_equal(model.classes_, range(4))
    assert not model.n_support_[absent].any()
    assert_array_equal(model.predict(X)[present], y[present])
    assert not np.isin([model.predict(X), model.decision_function(X).argmax(1)], absent).any()
    assert not model.predict_proba(X)[:, absent].any()
    assert_array_equal(model.predict_proba(X).argmax(axis=1)[present], y[present])


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
def test_class_weight_is_a_weight_on_the_class_rows(name):
    X, y = blobs(separation=0.7)
    by_class = make(name, nu=0.3, class_weight={1: 4}).fit(X, y)
    assert_array_equal(by_class.dual_coef_, make(name, nu=0.3).fit(X, y, 1 + 3 * y).dual_coef_)


def test_class_weight_that_puts_nu_out_of_reach_multiplies_its_C():
    X, y = blobs(200, separation=0.7)
    C = np.abs(fastsvm.NuSVC(nu=0.7, tol=1e-9).fit(X, y).dual_coef_).max()
    ours, expected = (
        model.set_params(class_weight={1: 10}, tol=1e-9).fit(X, y).decision_function(X)
        for model in (fastsvm.NuSVC(nu=0.7), fastsvm.SVC(C=C))
    )
    assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("d", [5000, 2**34])
def test_wide_data_stays_sparse_however_few_the_support_vectors(kernel, d):
    X = sp.csr_array((np.ones(3), [0, 1, d - 1], np.arange(4)), shape=(3, d))
    assert_array_equal(fastsvm.SVR(kernel=kernel).fit(X, [7, 7, 7]).predict(X), 7)
    model = fastsvm.SVC(kernel=kernel, gamma=1.0, C=10).fit(X, [0, 1, 1])
    empty_rows = sp.csr_array((100_000, d))
    assert_array_equal(model.predict(sp.vstack([X, empty_rows], format="csr"))[:3], [0, 1, 1])


@pytest.mark.parametrize("weight", [1e-200, 1e308])
@pytest.mark.parametrize("name", ["NuSVC", "OneClassSVM", "SVDD"])
def test_weights_whose_squares_leave_float64_are_refused(name, weight):
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="The largest weight is"):
        getattr(fastsvm, name)().fit([[0], [1]], [0, 1], sample_weight=weight)


@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR"])
def test_a_cost_that_overflows_is_refused(name):
    with pytest.raises(ValueError, match="times the largest weight"):
        getattr(fastsvm, name)(C=1e300).fit([[0], [1]], [0, 1], sample_weight=[1e20, 1])
