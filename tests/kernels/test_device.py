"""Fits and predictions through the array API.

array-api-strict's other devices refuse to be read as NumPy arrays, so a silent copy fails here.
PyTorch, if it is installed, goes through the same code, on a GPU or else as if its CPU were one.
"""

import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal

import fastsvm
from fastsvm import SVC
from judge import assert_optimal
from problems import MACHINES, make, outputs, problem_for

strict = pytest.importorskip("array_api_strict")
pytest.importorskip("array_api_compat")
pytest.importorskip("scipy", minversion="1.14")  # scikit-learn's dispatch needs it.

from fastsvm._kernels import device  # noqa: E402
from fastsvm._kernels.device import DeviceMatrix, to_host  # noqa: E402

KERNELS = ["poly", "rbf", "sigmoid", "laplacian", "chi2"]


def on_strict(values, name="device1"):
    return strict.asarray(values, device=strict.Device(name))


@pytest.fixture(autouse=True)
def tiles(monkeypatch):
    """Turns dispatch on, treats small data as large, and lists the tiles' types and sizes."""
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    monkeypatch.setattr(device, "LATENT_FROM", 300)
    sums, seen = DeviceMatrix._sums, []

    def record(matrix, x, z):
        seen.append((str(x.dtype).rpartition(".")[2], x.shape[0] * z.shape[0]))
        return sums(matrix, x, z)

    monkeypatch.setattr(DeviceMatrix, "_sums", record)
    with sklearn.config_context(array_api_dispatch=True):
        yield seen


@pytest.fixture(params=["strict", "torch"])
def put(request, monkeypatch):
    if request.param == "strict":
        return on_strict
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(device.Device, "is_host", False)
    return lambda values: torch.asarray(
        values, device="cuda" if torch.cuda.is_available() else "cpu"
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", MACHINES)
def test_every_machine_is_optimal_and_answers_on_the_device(name, kernel, put, tiles):
    X, y = problem_for(name, 450, 5)
    X, weights = np.abs(X), np.random.default_rng(2).choice([0, 0.3, 1, 4], size=len(y))
    model = make(name, kernel=kernel, nu=0.3, coef0=0.5, cache_size=1)
    model.fit(rows := put(X), put(y), put(weights))
    assert {dtype for dtype, _ in tiles} == {"float32", "float64"}
    assert_optimal(model, X, y, weights)
    assert_array_equal(model.support_vectors_, X[model.support_])
    tiles.clear()
    found = outputs(model, rows)
    assert tiles
    assert (type(found), found.device) == (type(rows), rows.device)
    assert_allclose(to_host(found), outputs(model, X), atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_many_classes_share_tiles_and_the_model_needs_no_device(dtype, put, tiles, tmp_path):
    X, y = problem_for("SVC", 480, 90, k=12)
    X = (4 * X).astype(dtype)
    model = SVC(probability=True).fit(put(X), put(y))
    assert len(tiles) < 66 / 2  # There are 66 pairs.
    assert_optimal(model, X, y)
    assert_array_equal(to_host(model.predict(put(X))), model.predict(X))
    assert_allclose(to_host(model.predict_proba(put(X))), model.predict_proba(X), atol=1e-9)
    assert model.score(put(X), put(y)) == model.score(X, y)
    pickled = pickle.dumps(model)
    assert b"torch" not in pickled
    assert b"array_api" not in pickled
    fastsvm.save(model, tmp_path / "model")
    for copy in (pickle.loads(pickled), fastsvm.load(tmp_path / "model")):
        assert_array_equal(copy.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize(("offset", "spread", "C"), [(1e6, 1, 1), (0, 1e4, 1), (0, 1, 1e4)])
def test_optimal_where_float32_alone_would_not_be(offset, spread, C, put):
    X, y = problem_for("SVC", 400)
    X = X + offset + spread * (np.arange(400) % 4 < 2)[:, None]
    assert_optimal(SVC(C=C, gamma=0.5, tol=1e-6).fit(put(X), y), X, y)


def test_products_of_reduced_precision_are_not_used(monkeypatch, tiles):
    array = type(on_strict(0.0))
    multiply = array.__matmul__

    def as_in_tf32(left, right):
        if left.dtype == strict.float32:
            left = on_strict((to_host(left).view(np.int32) & -(1 << 13)).view(np.float32))
        return multiply(left, right)

    monkeypatch.setattr(array, "__matmul__", as_in_tf32)
    X, y = problem_for("SVC", 450)
    assert_optimal(SVC().fit(on_strict(X), y), X, y)
    assert {dtype for dtype, _ in tiles} == {"float64"}


@pytest.mark.parametrize("name", ["no_float64", "no_x64"])
def test_without_float64_the_host_checks(name, tiles):
    if name not in str(strict.__array_namespace_info__().devices()):
        pytest.skip("needs a later array-api-strict")
    X, y = problem_for("SVC", 450)
    X = X.astype(np.float32)
    model = SVC(tol=1e-6, cache_size=1).fit(rows := on_strict(X, name), y)
    assert {dtype for dtype, _ in tiles} == {"float32"}
    assert_optimal(model, X, y)
    assert_array_equal(to_host(model.predict(rows)), model.predict(X))
    assert model.decision_function(rows).dtype == strict.float32


@pytest.mark.parametrize("room", [100_000, 100])
def test_tiles_shrink_to_the_memory_that_there_is(room, monkeypatch, put):
    sums = DeviceMatrix._sums

    def within_room(matrix, x, z):
        if x.shape[0] * z.shape[0] > room:
            raise RuntimeError("CUDA out of memory.")
        return sums(matrix, x, z)

    monkeypatch.setattr(DeviceMatrix, "_sums", within_room)
    monkeypatch.setattr(device, "_TILE_HEIGHT", 250)
    X, y = problem_for("SVC", 600)
    if room == 100:
        with pytest.raises(MemoryError, match="no room for even a small tile"):
            SVC().fit(put(X), y)
    else:
        assert_optimal(SVC().fit(put(X), y), X, y)


@pytest.mark.parametrize(("name", "kernel"), [("CPU_DEVICE", "rbf"), ("device1", "linear")])
def test_rows_on_the_cpu_and_linear_kernels_use_the_compiled_loops(name, kernel, tiles):
    X, y = problem_for("SVC", 300)
    model = SVC(kernel=kernel).fit(rows := on_strict(X, name), on_strict(y, name))
    assert model.predict(rows).device == rows.device
    assert not tiles
    assert_array_equal(model.dual_coef_, SVC(kernel=kernel).fit(X, y).dual_coef_)


def test_what_runs_on_the_host_takes_the_arrays_too(put):
    X, y = problem_for("SVC", k=3)
    for model in (SVC(), fastsvm.SVR()):
        assert_allclose(model.fit(X, y).slack(put(X), put(y)), model.slack(X, y), atol=1e-9)
    grid = fastsvm.GridSearchCV(SVC(), {"C": [1, 2]}, cv=2)
    for model in (fastsvm.LinearSVC(), fastsvm.NystroemSVR(n_components=9), grid):
        found = model.fit(put(X), put(y)).score(put(X), put(y))
        assert found == pytest.approx(model.fit(X, y).score(X, y))
    scores = fastsvm.cross_val_score(SVC(), put(X), put(y))
    assert_array_equal(scores, fastsvm.cross_val_score(SVC(), X, y))


def test_labels_that_are_words_stay_on_the_host(put):
    X, y = problem_for("SVC")
    model = SVC().fit(put(X), np.array(["no", "yes"])[y])
    assert_array_equal(model.predict(put(X)), model.predict(X))


def test_bad_input_gets_the_usual_errors(put):
    X, y = problem_for("SVC")
    with pytest.raises(sklearn.exceptions.NotFittedError):
        SVC().predict(put(X))
    with pytest.raises(ValueError, match="expecting 4 features"):
        SVC().fit(put(X), y).predict(put(X[:, :3]))
    for rows, message in [
        (np.where(X > 2, np.nan, X), "NaN"),
        (np.where(X > 2, np.inf, X), "infinity"),
        (X[:, 0], "Expected 2D"),
        (X[1:], "inconsistent numbers"),
        (X * 1e200, "overflow"),
    ]:
        with pytest.raises(ValueError, match=message), np.errstate(all="ignore"):
            SVC().fit(put(rows), y)
    with pytest.raises(ValueError, match="needs X >= 0"):
        SVC(kernel="chi2").fit(put(X), y)
