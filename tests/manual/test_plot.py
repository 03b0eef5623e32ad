import importlib
import sys
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_circles
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from fastsvm import (
    SVC,
    SVDD,
    SVR,
    GridSearchCV,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    NystroemSVC,
    NystroemSVR,
    OneClassSVM,
    plot,
)
from fastsvm.cluster import KMeans
from fastsvm.io import load_libsvm_model, save_libsvm_model
from fastsvm.plot._lift import _cut
from fastsvm.textbook import platt_smo

X, y3 = make_blobs(60, centers=[(0, 0), (3, 0), (1, 3)], random_state=0)
y = y3 % 2
# Mathtext raises on the first, and a legend would drop the second.
AWKWARD = [r"$\nonsense$", "_private"]


def names(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def marked(ax, points, marker_size):
    """Which points have a ring (size 80) or a cross (42)."""
    marks = [c for c in ax.collections if list(getattr(c, "get_sizes", list)()) == [marker_size]]
    drawn = {tuple(point) for mark in marks for point in mark.get_offsets().data}
    return np.array([tuple(point) in drawn for point in points])


def ringed(ax, points=X):
    return np.flatnonzero(marked(ax, points, 80))


def crossed(ax, points=X):
    return np.flatnonzero(marked(ax, points, 42))


def contours(ax):
    lines = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    return [np.vstack(line.allsegs[0]) for line in lines]


@pytest.mark.parametrize(
    "model", [SVC(), sklearn.svm.SVC(), LinearSVC(loss="hinge"), NystroemSVC(n_components=9)]
)
def test_lines_lie_at_the_decision_values_zero_and_one(model):
    ax = plot.decision_boundary(model.fit(X, y), X, y, resolution=100)
    for line, level in zip(contours(ax), [0, -1, 1], strict=True):
        assert_allclose(model.decision_function(line), level, atol=0.01)
    assert_array_equal(
        crossed(ax), np.flatnonzero((2 * y - 1) * model.decision_function(X) < 0.999)
    )


@pytest.mark.parametrize("labels", [y, y3])
@pytest.mark.parametrize("svm", [SVC(C=2), NuSVC(), SVC(kernel=lambda A, B: A @ B.T)])
def test_marks_are_the_models_support_vectors_and_slacks(svm, labels):
    svm = clone(svm).set_params(tol=1e-6)
    search = GridSearchCV(make_pipeline(StandardScaler(), "passthrough", svm), {}, cv=2)
    ax = plot.decision_boundary(search.fit(X, labels), X, labels, resolution=30)
    scaler, svm = search.best_estimator_[0], search.best_estimator_[-1]
    assert_array_equal(ringed(ax), np.sort(svm.support_))
    slack = svm.slack(scaler.transform(X), labels).reshape(len(X), -1).max(axis=1)
    assert_array_equal(crossed(ax), np.flatnonzero(slack > 1e-4))
    assert svm.decision_function_shape == "ovr"


@pytest.mark.parametrize("multi_class", ["ovr", "crammer_singer"])
def test_linear_violators_are_the_rows_with_a_loss(multi_class):
    model = LinearSVC(loss="hinge", multi_class=multi_class, tol=1e-8).fit(X, y3)
    scores, own = model.decision_function(X), np.eye(3, dtype=bool)[y3]
    if multi_class == "ovr":
        loss = 1 - np.where(own, scores, -scores)
    else:
        loss = np.where(own, 0, 1 + scores - scores[own][:, None])
    ax = plot.decision_boundary(model, X, y3, resolution=30)
    assert_array_equal(crossed(ax), np.flatnonzero(loss.max(axis=1) > 1e-3))


@pytest.mark.parametrize("rows", [slice(10), slice(None, None, -1)])
@pytest.mark.parametrize("kernel", ["rbf", lambda A, B: A @ B.T])
def test_other_rows_are_not_passed_off_as_support_vectors(rows, kernel):
    ax = plot.decision_boundary(SVC(kernel=kernel).fit(X, y), X[rows], y[rows], resolution=30)
    assert not len(ringed(ax))
    assert len(crossed(ax))


@pytest.mark.parametrize("model", [OneClassSVM(nu=0.2), SVDD(nu=0.2, kernel="linear")])
def test_outliers_are_those_predicted(model):
    ax = plot.decision_boundary(model.fit(sp.csr_array(X)), sp.csr_array(X), resolution=100)
    assert_array_equal(crossed(ax), np.flatnonzero(model.predict(X) == -1))
    assert_array_equal(ringed(ax), model.support_)
    assert_allclose(model.decision_function(contours(ax)[0]), 0, atol=0.02)


@pytest.mark.parametrize(
    "model", [SVC(kernel="chi2"), make_pipeline(FunctionTransformer(np.log), SVC())]
)
def test_the_grid_of_positive_data_is_positive(model):
    positive = X - X.min(axis=0) + 0.1
    ax = plot.decision_boundary(model.fit(positive, y), positive, y, resolution=30)
    assert contours(ax)[0].min() > 0


@pytest.mark.parametrize(
    "model",
    [SVR(epsilon=0.3), NuSVR(), LinearSVR(epsilon=0.3), NystroemSVR(n_components=9, epsilon=0.3)],
)
def test_the_tube_holds_the_rows_without_slack(model):
    ax = plot.epsilon_tube(model.fit(X[:, :1], X[:, 1]), X[:, :1], X[:, 1])
    epsilon = getattr(model, "epsilon_", 0.3)
    edge = ax.collections[0].get_paths()[0].vertices
    assert_allclose(np.abs(edge[:, 1] - model.predict(edge[:, :1])), epsilon)
    errors = np.abs(X[:, 1] - model.predict(X[:, :1]))
    assert_array_equal(crossed(ax), np.flatnonzero(errors > epsilon + 0.002))


def test_only_what_a_foreign_model_records_is_drawn(tmp_path):
    def through_libsvm(model):
        save_libsvm_model(model, tmp_path / "model")
        return load_libsvm_model(tmp_path / "model")

    model = SVC().fit(X, y3)
    ours, loaded = (
        plot.decision_boundary(m, X, y3, resolution=30) for m in (model, through_libsvm(model))
    )
    assert_array_equal(crossed(loaded), crossed(ours))
    assert not len(ringed(loaded))
    column, target = X[:, :1], X[:, 1]
    for regressor in (
        through_libsvm(SVR(epsilon=0.4).fit(column, target)),
        sklearn.svm.NuSVR().fit(column, target),
    ):
        with pytest.raises(ValueError, match="Pass epsilon="):
            plot.epsilon_tube(regressor, column, target)
        ax = plot.epsilon_tube(regressor, column, target, epsilon=0.4)
        errors = np.abs(target - regressor.predict(column))
        assert_array_equal(crossed(ax), np.flatnonzero(errors > 0.4011))


def test_the_lifted_plane_separates_circles():
    circles, ring = make_circles(60, factor=0.3, noise=0.02, random_state=0)
    assert "plane (accuracy 100%)" in names(plot.kernel_trick(circles, ring))
    flat = plot.kernel_trick(circles, ring, lambda X: X[:, [0, 1, 1]], names="abc")
    assert flat.get_zlabel() == "c"
    assert "plane (accuracy 100%)" not in names(flat)


@pytest.mark.parametrize(
    ("normal", "intercept", "sides"),
    [([1, 0, 0], -0.5, [1] * 4), ([1, 1, 1], -1.5, [0.5**0.5] * 6), ([0, 0, 1], 5, [])],
)
def test_a_plane_cuts_the_box_in_a_polygon(normal, intercept, sides):
    corners = _cut(np.array([[0.0, 1]] * 3), np.array(normal), intercept).reshape(-1, 3)
    assert_allclose(corners @ normal + intercept, 0)
    assert_allclose(np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1), sides)


def test_each_cell_is_the_best_score_of_its_parameters():
    grid = [
        {"svc__C": [10, 0.1], "svc__gamma": [5, "scale", 0.01], "svc__kernel": ["rbf", "sigmoid"]},
        {"svc__C": [1], "svc__gamma": [5]},
        {"svc__C": [7], "svc__kernel": ["linear"]},
    ]
    search = GridSearchCV(make_pipeline(SVC()), grid, cv=2).fit(X, y3)
    ax = plot.search_heatmap(search)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0.01", "5", "scale"]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["0.1", "1", "10"]
    table = pd.DataFrame(search.cv_results_).pivot_table(
        "mean_test_score", "param_svc__C", "param_svc__gamma", "max", sort=False
    )
    expected = table.loc[[0.1, 1, 10], [0.01, 5, "scale"]].to_numpy()
    assert_allclose(ax.images[0].get_array().filled(np.nan), expected)
    column, row = np.add(ax.patches[0].get_xy(), 0.5).astype(int)
    assert [0.1, 1, 10][row] == search.best_params_["svc__C"]
    assert expected[row, column] == np.nanmax(expected)
    with pytest.raises(ValueError, match="svc__kernel"):
        plot.search_heatmap(search, "degree")
    with pytest.raises(ValueError, match="mean_test_score"):
        plot.search_heatmap(search, score="mean_train_score")


@pytest.mark.parametrize(
    ("model", "measure"),
    [
        (SVC(), "kkt_violation"),
        (SVR(), "dual_gap"),
        (LinearSVC(), "dual_gap"),
        (NystroemSVC(n_components=9), "dual_gap"),
    ],
)
def test_a_curve_ends_where_the_fit_does(model, measure):
    steps, gaps = (
        plot.convergence(make_pipeline(StandardScaler(), model), X, y3, measure=measure)
        .lines[0]
        .get_data()
    )
    assert not hasattr(model, "n_iter_")
    fitted = clone(model).fit(StandardScaler().fit_transform(X), y3)
    assert steps[-1] == np.max(fitted.n_iter_)
    assert gaps[-1] == np.max(getattr(fitted, f"{measure}_")) < gaps[0] / 100


def test_textbook_curves_are_added_to_the_same_axes():
    steps = list(platt_smo(X @ X.T, y))
    ax = plot.convergence(platt_smo(X @ X.T, y))
    assert plot.convergence(steps[:5], label=AWKWARD[1], ax=ax) is ax
    assert names(ax) == ["platt_smo", AWKWARD[1]]
    counts, gaps = ax.lines[0].get_data()
    assert counts[-1] == len(steps)
    assert_array_equal(gaps, [steps[count - 1].dual_gap for count in counts])


def test_clusters_join_first_and_final_centres():
    model = KMeans(3, init=X[:3]).fit(X)
    paths = np.array([line.get_xydata() for line in plot.clusters(model, X).lines])
    assert_allclose(paths[:, 0], X[:3])
    assert_allclose(paths[:, 1], model.cluster_centers_)


def test_the_elbow_starts_at_the_total_variance():
    counts, inertias = plot.elbow(KMeans(), X, [3, 1]).lines[0].get_data()
    assert list(counts) == [1, 3]
    assert_allclose(inertias, [len(X) * X.var(axis=0).sum(), KMeans(3).fit(X).inertia_])


def test_users_text_is_drawn_as_it_is():
    frame, labels = pd.DataFrame(X, columns=AWKWARD), np.array(AWKWARD)[y]
    first, target = frame[AWKWARD[:1]], pd.Series(X[:, 1], name=AWKWARD[0])
    grid = {"class_weight": [{AWKWARD[0]: 2}, None], "C": [1]}
    search = GridSearchCV(SVC(), grid, cv=2, scoring={AWKWARD[0]: "accuracy"}, refit=AWKWARD[0])
    figure = plt.figure(figsize=(9, 6), dpi=30)
    ax = plot.decision_boundary(
        search.fit(frame, labels), frame, labels, resolution=30, ax=figure.add_subplot(231)
    )
    assert [ax.get_xlabel(), ax.get_ylabel()] == names(ax)[:2] == AWKWARD
    plot.search_heatmap(search, "class_weight", ax=figure.add_subplot(232))
    plot.kernel_trick(frame, labels, ax=figure.add_subplot(233, projection="3d"))
    plot.epsilon_tube(SVR().fit(first, target), first, target, ax=figure.add_subplot(234))
    plot.clusters(KMeans(2).fit(frame), frame, ax=figure.add_subplot(235))
    plot.convergence(
        platt_smo(X[:9] @ X[:9].T, y[:9]), label=AWKWARD[0], ax=figure.add_subplot(236)
    )
    figure.canvas.draw()


@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize("slanted_ticks", [False, True])
def test_the_legend_is_in_the_figure_and_covers_nothing(layout, slanted_ticks):
    figure, ax = plt.subplots(layout=layout)
    if slanted_ticks:
        grid = {"C": [1], "gamma": 2.0 ** np.arange(-15, -3)}
        plot.search_heatmap(GridSearchCV(SVC(), grid, cv=2).fit(X, y), ax=ax)
    else:
        plot.decision_boundary(SVC().fit(X, y3), X, y3, resolution=30, ax=ax)
    figure.draw_without_rendering()
    boxes = [part.get_window_extent() for part in (ax.get_legend(), ax.xaxis.label, ax)]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert figure.bbox.count_contains(boxes[0].corners()) == 4


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.decision_boundary(SVC(), X, y), "not fitted"),
        (lambda: plot.decision_boundary(SVC().fit(X, y), X), "needs y"),
        (lambda: plot.decision_boundary(SVC().fit(X, y), X, y3), "not among"),
        (lambda: plot.decision_boundary(SVC().fit(X[:, :1], y), X[:, :1], y), "2 column"),
        (lambda: plot.decision_boundary(SVR().fit(X, y), X, y), "epsilon_tube"),
        (
            lambda: plot.decision_boundary(SVC(kernel="precomputed").fit(X @ X.T, y), X, y),
            "function",
        ),
        (lambda: plot.epsilon_tube(SVR().fit(X[:, :1], X), X[:, :1], X), "one target"),
        (lambda: plot.epsilon_tube(SVC().fit(X, y), X, y), "not a regressor"),
        (lambda: plot.decision_boundary(SVC().fit(X, np.c_[y, y]), X, y), "several labels"),
        (lambda: plot.kernel_trick(X, y3), "two classes"),
        (lambda: plot.kernel_trick(X, y, np.square), "3 columns"),
        (lambda: plot.convergence(SVC()), "training data"),
        (lambda: plot.convergence(iter(())), "only once"),
        (lambda: plot.convergence(LinearSVC(), X, y, measure="kkt_violation"), "no kkt_violation_"),
    ],
)
def test_misuse_is_named_and_leaves_no_figure(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw()
    assert not plt.get_fignums()


def test_a_missing_matplotlib_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        importlib.reload(plot)
