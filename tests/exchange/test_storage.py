"""To record the models of a new format, run this file as a script. Never rewrite an old record."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsvm
from fastsvm._exchange.state import ESTIMATORS
from fastsvm._files.archive import FORMAT, read_archive, write_archive
from fastsvm.cluster import KMeans
from fastsvm.io import FormatError

RECORDS = Path(__file__).parent / "stored"
METHODS = ("predict", "decision_function", "predict_proba", "score_samples", "transform")
X = np.arange(1, 55).reshape(18, 3) ** 3 * 7919 % 1009 / 1000  # The records depend on these.
Y = np.arange(18) % 3
FRAME = pd.DataFrame(X, columns=["height", "größe", "a\0"])
FROM_LIBSVM = (
    "svm_type c_svc\nkernel_type rbf\ngamma 1\nnr_class 3\ntotal_sv 3\nrho -1 1 -1\nlabel 3 1 2\n"
    "probA -1 -2 -3\nprobB 0 0 1\nnr_sv 1 1 1\nSV\n1 1 1:1\n-1 1 2:1\n-1 -1 1:-1\n"
)


def cases():
    words = pd.Series(["a", "bé", "c"] * 6)
    unfitted = {
        "svc": (fastsvm.SVC(probability=True, class_weight={"a": 2}), FRAME, words),
        "sparse": (fastsvm.SVC(kernel="linear"), sp.csr_matrix(X), Y),
        "hard": (fastsvm.SVC(C=np.inf, gamma=np.float32(9)), X, Y > 0),
        "nusvc": (fastsvm.NuSVC(kernel="precomputed"), X @ X.T + np.eye(18), words.tolist()),
        "svr": (fastsvm.SVR(kernel="poly"), X, X[:, :2]),
        "empty": (fastsvm.SVR(epsilon=9), X, Y),
        "nusvr": (fastsvm.NuSVR(kernel="chi2"), sp.csr_array(X), Y),
        "oneclass": (fastsvm.OneClassSVM(), X.astype(np.float32), None),
        "svdd": (fastsvm.SVDD(kernel="linear"), X, None),
        "linearsvc": (fastsvm.LinearSVC(warm_start=True), FRAME, Y),
        "linearsvr": (fastsvm.LinearSVR(fit_intercept=False), X, Y),
        "nystroemsvc": (fastsvm.NystroemSVC(n_components=5), sp.csr_array(X), words),
        "nystroemsvr": (fastsvm.NystroemSVR(landmarks=X[:4]), X, Y),
        "labels": (fastsvm.SVC(probability=True), X.astype(np.float32), X[:, :2] > 0.5),
        "linearlabels": (fastsvm.LinearSVC(probability=True), X, X[:, :2] > 0.5),
        "nystroemsigmoids": (fastsvm.NystroemSVC(n_components=5, probability=True), X, Y),
        "timestamps": (fastsvm.SVC(kernel="linear"), X * [1, 1, 3e10] + [0, 0, 1.7e12], Y > 0),
        "kmeans": (KMeans(2, init=X[:2]), X, None),
    }
    found = {name: (model.fit(rows, y), rows) for name, (model, rows, y) in unfitted.items()}
    return found | {
        "sparsified": (fastsvm.LinearSVR().fit(X, Y).sparsify(), X),
        "libsvm": (fastsvm.io.load_libsvm_model(io.StringIO(FROM_LIBSVM)), X),
    }


CASES = cases()


def answers(model, rows):
    return {method: getattr(model, method)(rows) for method in METHODS if hasattr(model, method)}


def saved(model):
    fastsvm.save(model, stream := io.BytesIO())
    return stream.getvalue()


def loads(data, **options):
    return fastsvm.load(io.BytesIO(data), **options)


def test_every_estimator_is_covered():
    public = [getattr(fastsvm, name) for name in fastsvm.__all__ if name[0].isupper()] + [KMeans]
    names = {kind.__name__ for kind in public if issubclass(kind, BaseEstimator)}
    names -= {"GridSearchCV", "RandomizedSearchCV"}
    assert names == ESTIMATORS.keys() == {type(model).__name__ for model, _ in CASES.values()}


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_is_the_saved_one(name, tmp_path):
    model, rows = CASES[name]
    fastsvm.save(model, tmp_path / "model")
    loaded = fastsvm.load(tmp_path / "model")
    assert type(loaded) is type(model) and vars(loaded).keys() == vars(model).keys()
    for key, value in vars(model).items():
        assert sp.issparse(vars(loaded)[key]) == sp.issparse(value), key
    assert saved(loaded) == saved(model)
    for method, values in answers(model, rows).items():
        assert_array_equal(getattr(loaded, method)(rows), values, strict=True)


@pytest.mark.parametrize("version", [1, 2])
def test_files_and_pickles_of_every_format_still_open(version):
    records = pickle.loads((RECORDS / f"format-{version}.pickle").read_bytes())
    assert len(records) >= 16
    for name, (pickled, recorded) in records.items():
        models = [pickled, fastsvm.load(RECORDS / f"format-{version}" / f"{name}.fastsvm")]
        if name == "sparsified" and scipy.__version__.startswith("1.13."):
            del models[0]  # The pickle holds a later SciPy's CSR vector.
        for model in models:
            repr(model)  # It needs every parameter.
            for method, values in answers(model, CASES[name][1]).items():
                if values.dtype.kind == "f":
                    assert_allclose(values, recorded[method], atol=1e-10)
                else:
                    assert values.tolist() == recorded[method]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_recorded_pipeline_still_opens():
    pytest.importorskip("skops")
    model = fastsvm.load(RECORDS / "format-2" / "pipeline.fastsvm")
    assert_allclose(model.predict(X), np.load(RECORDS / "format-2" / "pipeline.npy"), atol=1e-10)


def test_a_random_state_is_kept():
    model = fastsvm.SVC(random_state=np.random.RandomState(3)).fit(X, Y)
    assert loads(saved(model)).random_state.rand() == model.random_state.rand()


@fastsvm.kernel
def overlap(A, B, power=1):
    return np.array([[len(set(a) & set(b)) ** power for b in B] for a in A], dtype=float)


def test_a_kernel_function_is_given_back_and_checked():
    words = ["abc", "abd", "xyz", "xyw"]
    model = fastsvm.SVC(kernel=overlap(power=2)).fit(words, [0, 0, 1, 1])
    loaded = loads(saved(model), kernel=overlap)
    assert_array_equal(loaded.decision_function(words), model.decision_function(words))
    with pytest.raises(FormatError, match=r"overlap.*pass kernel="):
        loads(saved(model))
    with pytest.raises(ValueError, match="does not give the values"):
        loads(saved(model), kernel=overlap.function)


def test_what_cannot_be_saved_is_refused_and_the_old_file_kept(tmp_path):
    (path := tmp_path / "model").write_text("old")
    on_sets = fastsvm.SVC(kernel=overlap).fit([{1}, {2}], [0, 1])
    for model, error, cause in [
        (fastsvm.SVC(), NotFittedError, "not fitted"),
        (make_pipeline(fastsvm.SVC()), NotFittedError, "not fitted"),
        ("model", TypeError, "takes a fitted estimator first"),
        (on_sets, ValueError, "type set cannot be stored without pickle"),
    ]:
        with pytest.raises(error, match=cause):
            fastsvm.save(model, path)
    assert path.read_text() == "old"


def rezipped(data, change, **options):
    with zipfile.ZipFile(io.BytesIO(data)) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(stream := io.BytesIO(), "w", **options) as new:
        for name, member in (members | change(members)).items():
            new.writestr(name, member)
    return stream.getvalue()


def test_other_files_are_refused_with_the_cause():
    data = saved(CASES["svr"][0])
    np.save(objects := io.BytesIO(), np.array([{}]), allow_pickle=True)
    huge = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        huge, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )

    def contents(old, new):
        return lambda members: {"contents.json": members["contents.json"].replace(old, new)}

    for bad, cause in [
        (b"", "not a zip"),
        (data[:-30], "cut short"),
        (pickle.dumps(CASES["svr"][0]), "a pickle"),
        (FROM_LIBSVM.encode(), "load_libsvm_model"),
        (rezipped(data, contents(b'format": ', b'format": 9')), "format 9.*upgrade"),
        (rezipped(data, contents(b'"SVR"', b'"os.system"')), "no estimator"),
        (rezipped(data, contents(b'"1.npy"', b'"0.npy"')), "used twice"),
        (rezipped(data, lambda _: {"contents.json": b"[" * 10**5}), "damaged"),
        (rezipped(data, lambda _: {"0.npy": objects.getvalue()}), "not plain data"),
        (rezipped(data, lambda _: {"0.npy": huge.getvalue()}), "does not have the size"),
        (rezipped(data, lambda _: {}, compression=zipfile.ZIP_DEFLATED), "compressed"),
    ]:
        with pytest.raises(FormatError, match=cause):
            loads(bad)
    assert json.loads(zipfile.ZipFile(io.BytesIO(data)).read("contents.json"))["estimator"] == "SVR"


def test_damaged_bytes_never_change_an_answer():
    model, rng = CASES["sparse"][0], np.random.default_rng(0)
    data, n_refused = saved(model), 0
    for at in rng.integers(len(data), size=200):
        with pytest.raises(FormatError):
            loads(data[:at])
        try:
            loaded = loads(data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :])
        except FormatError:
            n_refused += 1
            continue
        assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert n_refused > 120


def corruptions(value):
    yield "text"
    if isinstance(value, np.ndarray) and value.size:
        yield from (value[:-1], value[..., 1:], np.concatenate([value, value]))
        if value.dtype.kind in "if":
            yield -1 - abs(value) if value.dtype.kind == "i" else value * np.nan
    elif sp.issparse(value):
        yield value.reshape(-1, 1).tocsr()
    elif type(value) in (int, float):
        yield from (-(10**30), np.nan) if type(value) is int else (np.inf,)


@pytest.mark.parametrize("name", CASES)
def test_attributes_that_do_not_fit_together_are_refused(name):
    contents = read_archive(io.BytesIO(saved(CASES[name][0])))
    fitted, n_tried = contents["fitted"], 0
    used = {
        *("support_", "_n_support", "dual_coef_", "intercept_", "coef_", "probA_", "probB_"),
        *("_has_weight", "_centre", "landmarks_", "cluster_centers_", "n_features_in_"),
        *("_kernel", "_gamma", "_degree", "offset_", "_imported", "feature_names_in_"),
        *("_scaled_vectors", "_is_multilabel"),
    }
    if name not in ("nusvc", "libsvm"):
        used.add("support_vectors_")
    if name == "nusvc":
        used.remove("_centre")
    for key in sorted(used & fitted.keys()):
        for bad in corruptions(fitted[key]):
            write_archive(stream := io.BytesIO(), contents | {"fitted": fitted | {key: bad}})
            with pytest.raises(FormatError):
                loads(stream.getvalue())
            n_tried += 1
    assert n_tried > 5


def test_sparse_indices_out_of_range_are_refused():
    model = CASES["nusvr"][0]
    indices = model.support_vectors_.indices

    def break_indices(members):
        [name] = [name for name, data in members.items() if data.endswith(indices.tobytes())]
        return {name: members[name][: -indices.nbytes] + (indices + 10**6).tobytes()}

    with pytest.raises(FormatError, match="broken structure"):
        loads(rezipped(saved(model), break_indices))


def record():
    (folder := RECORDS / f"format-{FORMAT}").mkdir(parents=True)
    records = {}
    for name, (model, rows) in CASES.items():
        fastsvm.save(model, folder / f"{name}.fastsvm")
        records[name] = model, {key: found.tolist() for key, found in answers(model, rows).items()}
    pipeline = make_pipeline(StandardScaler(), fastsvm.SVR()).fit(X, Y)
    fastsvm.save(pipeline, folder / "pipeline.fastsvm")
    np.save(folder / "pipeline.npy", pipeline.predict(X))
    (RECORDS / f"format-{FORMAT}.pickle").write_bytes(pickle.dumps(records, protocol=4))


if __name__ == "__main__":
    record()
