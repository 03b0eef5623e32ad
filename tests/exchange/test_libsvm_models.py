import io
import re

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import fastsvm
from fastsvm.io import FormatError, load_libsvm_model, read_libsvm, save_libsvm_model

MODEL = """svm_type c_svc
kernel_type polynomial
degree 2
gamma 0.5
coef0 1
nr_class 3
total_sv 3
rho 0.25 -0.5 0.125
label 9 2 5
probA -2 -3 -4
probB 0.5 0.25 -0.125
nr_sv 1 1 1
SV
0.5 0.25 1:1 3:-1 \n-0.5 0.75 2:1 \n-0.25 -0.75 1:-1 2:0.5 \n"""
KERNELS = ["linear", "poly", "rbf", "sigmoid", "precomputed"]


def loads(text, *arguments, **options):
    return load_libsvm_model(io.StringIO(text), *arguments, **options)


def dumps(model, **options):
    save_libsvm_model(model, stream := io.StringIO(), **options)
    return stream.getvalue()


def libsvm_predicts(path, X, precomputed=False):
    """Labels, probabilities and the order of the classes, from LIBSVM's C functions.

    Its `svmutil.svm_predict` overruns a buffer on nu-SVC with several classes.
    """
    svm = pytest.importorskip("libsvm.svm")
    model = svm.toPyModel(svm.libsvm.svm_load_model(bytes(path)))
    labels, probabilities = [], np.zeros((len(X), model.nr_class))
    for row, out in zip(X, probabilities, strict=True):
        entries = dict(enumerate([1.0, *row] if precomputed else row, 1 - precomputed))
        nodes = svm.gen_svm_nodearray(entries, isKernel=precomputed)[0]
        labels.append(svm.libsvm.svm_predict(model, nodes))
        svm.libsvm.svm_predict_probability(model, nodes, np.ctypeslib.as_ctypes(out))
    return np.array(labels), probabilities, model.get_labels()


def test_every_shared_model_reproduces_its_predictions(shared, run):
    paths, data = sorted(shared.glob("models/*/*/model*")), {}
    assert len(paths) == 66
    for path in paths:
        name, with_probability = path.parts[-3], path.name == "model_prob"
        if name not in data:
            data[name] = read_libsvm(shared / name, precomputed="precomputed" in name)[0]
        X, model = data[name], load_libsvm_model(path)
        stored = path.with_name(path.name.replace("model", "predictions"))
        assert dumps(model).split("SV\n")[0] == path.read_text().split("SV\n")[0]
        run(f"predict -b {with_probability:d}", shared / name, path, "out")
        if path.parent.name.startswith(("s3", "s4")):
            for found in (model.predict(X), np.loadtxt("out")):
                assert_allclose(found, np.loadtxt(stored), rtol=1e-11, atol=1e-11)
            continue
        with open("out") as out:
            assert out.read() == stored.read_text(), path
        if with_probability:
            order = np.argsort(np.array(stored.read_text().split("\n")[0].split()[1:], dtype=int))
            assert_allclose(
                model.predict_proba(X), np.loadtxt(stored, skiprows=1)[:, 1 + order], 6e-6
            )
        else:
            assert_array_equal(model.predict(X), np.loadtxt(stored), str(path))


def test_shared_models_from_other_programs(shared):
    for name, n_vectors in [("large", 512), ("label_negative", 2)]:
        model = load_libsvm_model(shared / f"ffsvm_model_{name}.model")
        assert model.support_vectors_.shape == (n_vectors, 32)
        assert " 0:" in dumps(model)
    with pytest.raises(FormatError, match="LIBLINEAR"):
        load_libsvm_model(shared / "liblinear_heart_scale_mcsvm_cs.model")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_libsvm_agrees_with_the_models_we_write(name, kernel, blobs, tmp_path):
    X, labels, targets = blobs
    X = X @ X.T if kernel == "precomputed" else X + 0.5
    model = getattr(fastsvm, name)(kernel=kernel, gamma=0.05, coef0=0.1)
    model.fit(X, targets if "SVR" in name else labels)
    save_libsvm_model(model, tmp_path / "model")
    theirs = libsvm_predicts(tmp_path / "model", X, kernel == "precomputed")[0]
    assert_allclose(theirs, model.predict(X), atol=1e-10)
    assert_allclose(load_libsvm_model(tmp_path / "model").predict(X), theirs, atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("weights", [None, {7: 0}])
def test_libsvm_agrees_with_our_probabilities(n_classes, weights, blobs, tmp_path):
    X, y = blobs[0], blobs[1] if n_classes == 4 else blobs[1] > 0
    model = fastsvm.SVC(probability=True, class_weight=weights if n_classes == 4 else None)
    save_libsvm_model(model.fit(sp.csr_array(X), y), tmp_path / "model")
    theirs = libsvm_predicts(tmp_path / "model", X)[1]
    assert_allclose(theirs, model.predict_proba(X), atol=1e-12 if n_classes == 2 else 0.03)


@pytest.mark.parametrize("width", [3, 5, 8])
@pytest.mark.parametrize("flags", ["-b 1 -c 0.3", "-s 1 -t 0 -b 1", "-s 2 -b 1", "-s 4 -b 1"])
def test_we_agree_with_libsvms_models_at_any_width(flags, width, blobs, tmp_path):
    svmutil = pytest.importorskip("libsvm.svmutil")
    path = tmp_path / "model"
    svmutil.svm_save_model(str(path), svmutil.svm_train(blobs[1], blobs[0], f"-q {flags}"))
    X, model = np.random.default_rng(1).normal(size=(400, width)), load_libsvm_model(path)
    labels, _, order = libsvm_predicts(path, X)
    for rows in (X, sp.csr_array(X)):
        assert_allclose(model.predict(rows), labels, atol=1e-11)
    assert dumps(model) == re.sub(r"(?<=\s)-0 ", "0 ", path.read_text())
    if "-s 4" in flags:
        assert f"probA {model.laplace_scale_:.17g}" in path.read_text()
    else:
        columns = [1, 0] if "-s 2" in flags else np.argsort(order)
        theirs = libsvm_predicts(path, X)[1][:, columns]
        assert_allclose(model.predict_proba(X), theirs, atol=1e-11)


def test_tied_votes_go_to_the_files_first_class_until_a_refit():
    cycle = MODEL.replace("rho 0.25 -0.5 0.125", "rho -90 90 -90")
    model = loads(cycle)
    assert model.classes_.tolist() == [2, 5, 9] and model.predict([[0.0]]).tolist() == [9]
    assert dumps(model) == cycle
    model.set_params(probability=False).fit([[0], [1], [2]], [1, 2, 3])
    assert "label 1 2 3" in dumps(model)


def test_widths_and_first_indices():
    assert loads(MODEL, 6).support_vectors_.shape == (3, 6)
    assert loads(MODEL, zero_based=True).support_vectors_.shape == (3, 4)
    assert dumps(loads(MODEL, zero_based=True)) == MODEL
    assert " 0:1 2:-1" in dumps(loads(MODEL), zero_based=True)
    assert loads(MODEL.replace(" 3:", " 2147483647:")).predict([[1.0]]).shape == (1,)
    with pytest.raises(ValueError, match="expecting 6 features"):
        loads(MODEL, 6).predict([[1.0]])
    with pytest.raises(ValueError, match="uses 3 features"):
        loads(MODEL, 2)
    stored = loads(dumps(fastsvm.SVC(kernel="precomputed").fit(np.eye(4), [0, 0, 1, 1])))
    with pytest.raises(ValueError, match="training row 4 is a support vector"):
        stored.predict(np.eye(3))


def test_a_model_with_no_support_vectors():
    model = fastsvm.SVR(epsilon=9).fit([[0], [1]], [1, 2])
    assert loads(dumps(model)).predict([[5, 5]]) == 1.5


@pytest.mark.parametrize(
    "text",
    [
        MODEL.replace("\n", "\r\n"),
        MODEL.replace("\n", "\r"),
        "\ufeff" + MODEL,
        MODEL.replace("\n", " \n\n").replace(" ", "\t"),
    ],
)
def test_models_as_people_save_them(text):
    assert dumps(loads(text)) == MODEL


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("c_svc", "svdd", "line 1: svm_type must be one of"),
        ("gamma 0.5\n", "", "no gamma"),
        ("gamma 0.5", "gamma 0,5", "line 4: '0,5' is not a finite"),
        ("degree 2", "degree -2", "line 3: degree"),
        ("nr_class 3", "nr_class 2000000000", "line 6: .* from 1 to 3200"),
        ("total_sv 3", "total_sv 99999999999", "line 7: .* to 2147483647"),
        ("rho 0.25", "rho", "line 8: rho needs 3 values"),
        ("label 9", "label 2", "twice"),
        ("probB 0.5 0.25 -0.125\n", "", "no probB"),
        ("nr_sv 1 1 1", "nr_sv 1 1 2", "adds up to 4"),
        ("nr_sv 1 1 1", "nr_sv 3 1 -1", "whole numbers from 0"),
        ("-0.5 0.75 2:1 \n", "", "has 2 support vectors"),
        ("-0.5 0.75 2:1", "-0.5 2:1", "line 15: expected 2 coefficients"),
        ("polynomial", "precomputed", "line 14: .*serial_number"),
        (MODEL, "1 1:2\n", "a data file"),
    ],
)
def test_bad_models_are_refused_with_the_cause(old, new, cause):
    with pytest.raises(FormatError, match=cause):
        loads(MODEL.replace(old, new))


def test_a_full_last_row_needs_no_line_break():
    whole = MODEL.replace("2:0.5 \n", "3:0.5 \n")
    assert dumps(loads(whole[:-1])) == whole
    with pytest.raises(FormatError, match=r"line 16: .*cut short"):
        loads(whole[:-2])


def test_every_truncated_model_is_refused():
    for end in range(len(MODEL)):
        with pytest.raises(FormatError):
            loads(MODEL[:end])


def test_fuzzed_models_work_or_are_refused():
    rng, n_loaded = np.random.default_rng(0), 0
    words = ["", "0", "1", "7", "-", " ", "\n", ":", ".", "e9", "9" * 12, "#", "\0", "SV\n", "nan"]
    for _ in range(800):
        at = rng.integers(len(MODEL))
        try:
            model = loads(MODEL[:at] + rng.choice(words) + MODEL[at + rng.integers(3) :])
        except FormatError:
            continue
        n_loaded += 1
        try:
            assert_allclose(model.predict_proba(np.ones((2, 4))).sum(axis=1), 1)
        except ValueError as error:
            assert "overflow" in str(error)
    assert n_loaded > 50


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (fastsvm.SVC(), ["a", "b"], "string labels"),
        (fastsvm.SVC(), [0, 2**40], "32-bit"),
        (fastsvm.SVC(kernel="laplacian"), [0, 1], "the laplacian kernel"),
        (fastsvm.SVC(kernel=lambda A, B: np.dot(A, np.transpose(B))), [0, 1], "a kernel function"),
        (fastsvm.SVR(), [[0, 1], [1, 2]], "several targets"),
        (fastsvm.SVDD(), None, "SVDD"),
        (fastsvm.LinearSVC(), [0, 1], "LinearSVC"),
    ],
)
def test_what_the_format_cannot_hold_is_refused_by_name(model, y, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        dumps(model.fit([[0.0], [1.0]], y))


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        dumps(fastsvm.SVC())
