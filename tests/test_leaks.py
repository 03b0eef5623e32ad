"""Repeated work does not grow memory. FASTSVM_REPEATS=1000 makes this a long soak."""

import ctypes
import gc
import os
import platform
import sys

import numpy as np
import pytest
import scipy.sparse as sp

import fastsvm
from fastsvm.cluster import KMeans
from fastsvm.io import iter_libsvm, read_libsvm, write_libsvm
from problems import MACHINES, make, outputs, problem_for

REPEATS = int(os.environ.get("FASTSVM_REPEATS", 8))
# Caches and free lists fill in bursts, but a leak shows in every stretch of repeats.
STRETCHES = 12

LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
pytestmark = pytest.mark.skipif(
    not hasattr(LIBC, "mallinfo2") or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs glibc's account of its heap",
)


class HeapAccount(ctypes.Structure):
    names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = tuple((name, ctypes.c_size_t) for name in names.split())


def in_use():
    """Bytes from malloc, which tracemalloc misses in the core, and Python's small objects."""
    gc.collect()
    # The older name warns in new Pythons, and pytest would keep every warning.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    LIBC.mallinfo2.restype = HeapAccount
    heap = LIBC.mallinfo2()
    return heap.uordblks + heap.hblkhd, sys.getallocatedblocks()


def leaks(work):
    work()
    gc.freeze()  # Collections then pass over only what is new.
    try:
        marks = np.zeros((2, 2))  # An array, so that the marks add no objects themselves.
        for _ in range(STRETCHES):
            marks[0] = in_use()
            for _ in range(REPEATS):
                work()
            marks[1] = in_use()
            if np.all(marks[1] - marks[0] < [128 * REPEATS, REPEATS / 2]):
                return False
        return True
    finally:
        gc.unfreeze()


def test_leaks_are_noticed():
    kept = []
    assert leaks(lambda: kept.append(object()))
    assert leaks(lambda: LIBC.malloc(2048))


MODELS = {
    **{name: make(name) for name in MACHINES},
    "probability SVC": fastsvm.SVC(probability=True),
    "linear SVC": fastsvm.SVC(kernel="linear", C=100),
    "callable SVC": fastsvm.SVC(kernel=lambda A, B: A @ B.T),
    "LinearSVC": fastsvm.LinearSVC(),
    "hinge LinearSVC": fastsvm.LinearSVC(loss="hinge"),
    "l1 LinearSVC": fastsvm.LinearSVC(penalty="l1"),
    "joint LinearSVC": fastsvm.LinearSVC(multi_class="crammer_singer"),
    "LinearSVR": fastsvm.LinearSVR(),
    "NystroemSVC": fastsvm.NystroemSVC(n_components=10),
    "NystroemSVR": fastsvm.NystroemSVR(n_components=10),
    "KMeans": KMeans(3),
    "GridSearchCV": fastsvm.GridSearchCV(fastsvm.SVC(), {"C": [1, 10]}, cv=2),
}


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", MODELS)
def test_fits_and_predictions(name, layout):
    X, y = problem_for(name, n=330, d=6, k=3, density=0.5)
    X, model = layout(X), MODELS[name]
    assert not leaks(lambda: (outputs(model.fit(X, y), X), model.predict(X[:1])))


def test_files(tmp_path):
    X, y = problem_for("SVC", density=0.5)
    model, data, stored = fastsvm.SVC().fit(X, y), tmp_path / "data", tmp_path / "model"
    write_libsvm(data, X, y)
    fastsvm.save(model, stored)
    assert not leaks(lambda: (read_libsvm(data), list(iter_libsvm(data)), fastsvm.load(stored)))
