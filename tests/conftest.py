import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from fastsvm._cli.main import main

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true")  # Tests stay offline.


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_is_heard():
    """A shell's background job inherits an ignored SIGINT, and the tests of it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared" / "libsvm-files"
    if not folder.is_dir():
        pytest.skip("needs ../shared/libsvm-files")
    return folder


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a fastsvm command that must succeed, in an empty folder, and return what it prints."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main([part for word in words for part in _split(word)])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed.out

    return run


@pytest.fixture
def run_libsvm(tmp_path):
    """The same for one of LIBSVM's programs."""
    if not shutil.which("svm-train"):
        pytest.skip("needs LIBSVM's programs")

    def run(*words):
        command = [part for word in words for part in _split(word)]
        return subprocess.run(
            command, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    return run


def _split(word):
    return word.split() if isinstance(word, str) else [str(word)]


@pytest.fixture(scope="session")
def blobs():
    """Rows, labels that first appear out of order, and targets."""
    rng = np.random.default_rng(0)
    y = np.array([7, -2, 3, 0] * 30)
    X = (rng.normal(size=(120, 5)) + y[:, None] / 6).round(4) * (rng.random((120, 5)) < 0.8)
    return X, y, (X[:, 0] - X[:, 1] ** 2 + rng.normal(size=120) / 5).round(4)
