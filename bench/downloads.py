"""Fetches each data set from its public source.

Sources differ in row order and label coding, so figures from two copies of a set are close but
not identical. Each set stays under its creators' terms.
"""

import bz2
import io
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer

from .records import Dataset

LIBSVM_PAGE = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/"
UCI_ARCHIVE = "https://archive.ics.uci.edu/ml/machine-learning-databases/"
POLARITY = "https://www.cs.cornell.edu/people/pabo/movie-review-data/rt-polaritydata.tar.gz"


@dataclass(frozen=True)
class Source:
    fetch: Callable[[Path], Dataset]  # Takes a folder for scikit-learn's own cache.
    n_rows: int
    n_columns: int | None  # A vocabulary's size depends on how its text was decoded.
    regression: bool = False


def download(name: str, cache: Path) -> Dataset:
    """Fetch a set, code its classes from 0, and check that it has the size that the rows assume."""
    if name not in SOURCES:
        raise ValueError(
            "it has no public copy in this form; docs/benchmarks.md says how to make it"
        )
    source = SOURCES[name]
    X, y = source.fetch(cache)
    if X.shape[0] != source.n_rows or source.n_columns not in (None, X.shape[1]):
        raise ValueError(f"expected {source.n_rows} x {source.n_columns or 'any'}, got {X.shape}")
    return X, y.astype(np.float64) if source.regression else np.unique(y, return_inverse=True)[1]


def _get(url: str) -> bytes:
    with urlopen(url, timeout=60) as response:
        content = response.read()
    return bz2.decompress(content) if url.endswith(".bz2") else content


def _libsvm(files: str, n_rows: int, n_columns: int, dense: bool = False) -> Source:
    def fetch(cache: Path) -> Dataset:
        text = b"\n".join(_get(LIBSVM_PAGE + file) for file in files.split())
        X, y = datasets.load_svmlight_file(io.BytesIO(text), n_features=n_columns, zero_based=False)
        X = sparse.csr_matrix(X)
        return X.toarray() if dense else X, y

    return Source(fetch, n_rows, n_columns, regression=files.startswith("regression/"))


def _phishing(cache: Path) -> Dataset:
    X, y = _libsvm("binary/phishing", 11_055, 68, dense=True).fetch(cache)
    return X != 0, y  # Published as one-hot rows scaled to unit length.


def _uci_table(file: str, delimiter: str | None = ",") -> np.ndarray:
    return np.loadtxt(_get(UCI_ARCHIVE + file).decode().splitlines(), str, delimiter=delimiter)


def _letter(cache: Path) -> Dataset:
    table = _uci_table("letter-recognition/letter-recognition.data")
    return table[:, 1:].astype(np.float64), table[:, 0]


def _magic(cache: Path) -> Dataset:
    table = _uci_table("magic/magic04.data")
    return table[:, :-1].astype(np.float64), table[:, -1] == "g"


def _steel_plates(cache: Path) -> Dataset:
    table = _uci_table("00198/Faults.NNA", delimiter=None).astype(np.float64)
    return table[:, :-7], table[:, -7:].argmax(axis=1)


def _openml(data_id: int, cache: Path, rows: slice = slice(None)) -> Dataset:
    """Return the numeric columns, then the nominal ones in one-hot form."""
    found = datasets.fetch_openml(
        data_id=data_id, data_home=str(cache), as_frame=False, parser="liac-arff"
    )
    X = found.data[rows]
    nominal = np.isin(found.feature_names, list(found.categories or ()))
    one_hot = [column[:, None] == np.unique(column) for column in X[:, nominal].T]
    return np.hstack([X[:, ~nominal], *one_hot]), found.target[rows]


def _covtype(cache: Path) -> Dataset:
    X, y = datasets.fetch_covtype(data_home=str(cache), return_X_y=True)
    return X[:15_120], y[:15_120]  # The file opens with its class-balanced piece.


def _news20(cache: Path) -> Dataset:
    found = datasets.fetch_20newsgroups(data_home=str(cache), subset="all", shuffle=False)
    return sparse.csr_matrix(CountVectorizer().fit_transform(found.data)), found.target


def _polarity(cache: Path) -> Dataset:
    with tarfile.open(fileobj=io.BytesIO(_get(POLARITY))) as archive:
        negative, positive = (
            archive.extractfile(f"rt-polaritydata/rt-polarity.{side}").read().splitlines()
            for side in ("neg", "pos")
        )
    X = CountVectorizer(encoding="latin-1").fit_transform(negative + positive)
    return sparse.csr_matrix(X), np.repeat([0, 1], [len(negative), len(positive)])


SOURCES: dict[str, Source] = {
    "a9a": _libsvm("binary/a9a binary/a9a.t", 48_842, 123),
    "w8a": _libsvm("binary/w8a", 49_749, 300),
    "ijcnn1": _libsvm("binary/ijcnn1.bz2 binary/ijcnn1.t.bz2", 141_691, 22),
    "sonar": _libsvm("binary/sonar_scale", 208, 60, dense=True),
    "usps": _libsvm("multiclass/usps.bz2 multiclass/usps.t.bz2", 9298, 256, dense=True),
    "pendigits": _libsvm("multiclass/pendigits multiclass/pendigits.t", 10_992, 16, dense=True),
    "california": _libsvm("regression/cadata", 20_640, 8, dense=True),
    "cpusmall": _libsvm("regression/cpusmall", 8192, 12, dense=True),
    "phishing": Source(_phishing, 11_055, 68),
    "letter": Source(_letter, 20_000, 16),
    "magic": Source(_magic, 19_020, 10),
    "steel_plates": Source(_steel_plates, 1941, 27),
    "fashion": Source(partial(_openml, 40996), 70_000, 784),
    "mnist10k": Source(partial(_openml, 554, rows=slice(60_000, None)), 10_000, 784),
    "shuttle": Source(partial(_openml, 40685), 58_000, 9),
    "ionosphere": Source(partial(_openml, 59), 351, 34),
    "glass": Source(partial(_openml, 41), 214, 9),
    "diamonds": Source(partial(_openml, 42225), 53_940, 26, regression=True),
    "abalone": Source(partial(_openml, 183), 4177, 10, regression=True),
    "cpu_act": Source(partial(_openml, 197), 8192, 21, regression=True),
    "covtype15k": Source(_covtype, 15_120, 54),
    "news20": Source(_news20, 18_846, None),
    "polarity": Source(_polarity, 10_662, None),
}
