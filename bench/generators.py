"""The data sets that need no download."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.preprocessing import normalize

from .records import Dataset


def _embeddings() -> Dataset:
    """Unit rows of 384 features whose spectrum decays, in six overlapping classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=7000)
    latent = rng.normal(size=(len(y), 384)) + 0.4 * rng.normal(size=(6, 384))[y]
    X = latent / np.arange(1, 385) ** 0.7 @ rng.normal(size=(384, 384))
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def scans(n_rows: int, n_features: int, seed: int = 0) -> Dataset:
    """Noise, with a faint difference between two classes in the first twentieth of the features."""
    X, y = np.random.default_rng(seed).standard_normal((n_rows, n_features)), np.arange(n_rows) % 2
    X[y == 1, : n_features // 20] += 0.25
    return X, y


def identities(
    n_classes: int, n_each: int, n_features: int, noise: float, seed: int = 0
) -> Dataset:
    """Unit rows scattered round a random direction for each class, like embeddings of faces."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_classes, n_features)).repeat(n_each, axis=0)
    X += noise * rng.standard_normal(X.shape)
    return normalize(X), np.arange(len(X)) // n_each


def hashed_text(n_rows: int, n_columns: int, n_classes: int, seed: int = 0) -> Dataset:
    """Thirty Zipf-distributed tokens to a row, of which a fifth hash by their class too."""
    rng, length = np.random.default_rng(seed), 30
    y = rng.integers(n_classes, size=n_rows)
    salt = np.where(rng.random((n_rows, length)) < 0.2, 104_729 * y[:, None], 0)
    columns = (7919 * (rng.zipf(1.3, salt.shape) % n_columns) + salt).ravel() % n_columns
    entries = np.full(columns.size, length**-0.5), columns, length * np.arange(n_rows + 1)
    X = sparse.csr_matrix(entries, shape=(n_rows, n_columns))
    X.sum_duplicates()
    return X, y


def _checkerboard() -> Dataset:
    X = np.random.default_rng(0).random((60_000, 2))
    return X, np.floor(4 * X).sum(axis=1).astype(int) % 2


def _topics() -> Dataset:
    """Word counts of 3,000 documents, drawn from four overlapping vocabularies."""
    rng = np.random.default_rng(0)
    n_documents, n_words, length = 3000, 20_000, 60
    y = rng.integers(4, size=n_documents)
    ranks = rng.zipf(1.2, size=(n_documents, length))
    on_topic = rng.random(ranks.shape) < 0.1
    words = (ranks + on_topic * 50 * (y[:, None] + 1)) % n_words
    rows = np.repeat(np.arange(n_documents), length)
    shape = (n_documents, n_words)
    return sparse.csr_matrix((np.ones(rows.size), (rows, words.ravel())), shape=shape), y


BUILT_IN: dict[str, Callable[[], Dataset]] = {
    "iris": partial(datasets.load_iris, return_X_y=True),
    "digits": partial(datasets.load_digits, return_X_y=True),
    "clusters": partial(
        datasets.make_classification, 8000, 24, n_informative=12, flip_y=0.05, random_state=0
    ),
    "friedman": partial(datasets.make_friedman1, 5000, noise=1.0, random_state=0),
    "diabetes": partial(datasets.load_diabetes, return_X_y=True),
    "scans-50k": partial(scans, 250, 50_000),
    "scans-20k": partial(scans, 400, 20_000),
    "identities-128": partial(identities, 500, 11, 128, 1.5),
    "identities-512": partial(identities, 500, 11, 512, 2.5),
    "scans-9k": partial(scans, 900, 9000, seed=1),
    "scans-30k": partial(scans, 350, 30_000, seed=2),
    "identities-256": partial(identities, 150, 36, 256, 2.0, seed=3),
    "hashed-5": partial(hashed_text, 9000, 2**22, 5, seed=4),
    "hashed-2": partial(hashed_text, 4000, 2**20, 2),
    "hashed-10": partial(hashed_text, 4000, 2**20, 10),
    "topics": _topics,
    "embeddings": _embeddings,
    "checkerboard": _checkerboard,
    "moons": partial(datasets.make_moons, 6000, noise=0.3, random_state=0),
    "impedance": partial(datasets.make_friedman3, 10_000, noise=0.1, random_state=0),
    "shells": partial(
        datasets.make_gaussian_quantiles, n_samples=16_000, n_features=8, random_state=0
    ),
    "forty": partial(
        datasets.make_classification, 8000, 40, n_informative=25, n_classes=40, random_state=0
    ),
    "rare": partial(
        datasets.make_classification, 18_000, 30, n_informative=10, weights=[0.96], random_state=0
    ),
}
