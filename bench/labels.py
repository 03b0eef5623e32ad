"""Time SVC on twenty labels beside OneVsRestClassifier around it, with size and latency."""

import pickle
import timeit
from functools import partial

import numpy as np
from sklearn.multiclass import OneVsRestClassifier

from fastsvm import SVC

from .generators import identities

N_LABELS, N_TOPICS, N_FEATURES = 20, 80, 384


def main() -> None:
    print("| rows | fit, s | gain | model, MB | one row, ms |\n" + "| --- " * 5 + "|")
    for n in (2000, 6000, 12_000):
        X, topics = identities(N_TOPICS, n // N_TOPICS, N_FEATURES, 3.0)
        X, Y = X.astype(np.float32), np.random.default_rng(0).random((N_TOPICS, N_LABELS)) < 0.15
        fits, sizes, latencies = [], [], []
        for model in (SVC(C=10), OneVsRestClassifier(SVC(C=10))):
            fit = partial(model.fit, X, Y[topics].astype(int))
            fits.append(min(timeit.repeat(fit, number=1, repeat=3 if n < 3000 else 1)))
            sizes.append(len(pickle.dumps(model)) / 2**20)
            latencies.append(1e3 * min(timeit.repeat(partial(model.predict, X[:1]), number=1)))
        fit_cell, *rest = (f"{a:.3g} / {b:.3g}" for a, b in (fits, sizes, latencies))
        print(f"| {n:,} | {fit_cell} | {fits[1] / fits[0]:.1f}x | {' | '.join(rest)} |", flush=True)


if __name__ == "__main__":
    main()
