import numpy as np
import pytest
import scipy.sparse as sp

from fastsvm._runtime.checks import all_finite, is_canonical


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 7, 1001])
def test_any_value_that_is_not_finite_is_found(n, dtype):
    limits = np.finfo(dtype)
    values = np.resize(np.array([limits.max, limits.min, limits.smallest_subnormal, 0], dtype), n)
    assert all_finite(values)
    for place in {0, n // 2, n - 1}:
        for bad in (np.nan, -np.nan, np.inf, -np.inf):
            spoiled = values.copy()
            spoiled[place] = bad
            assert not all_finite(spoiled)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_only_sound_csr_arrays_are_canonical(dtype):
    random = np.random.default_rng(0)
    X = sp.csr_array(random.random((4, 6)) < 0.4)
    verdicts = set()
    for _ in range(500):
        indices, starts = arrays = X.indices.astype(dtype), X.indptr.astype(dtype)
        changed = arrays[random.integers(2)]
        changed[random.integers(len(changed))] = random.integers(-2, 14)
        sound = (
            starts[0] == 0
            and starts[-1] == len(indices)
            and np.all(np.diff(starts) >= 0)
            and all(np.all(np.diff([-1, *row, 6]) > 0) for row in np.split(indices, starts[1:-1]))
        )
        assert is_canonical(indices, starts, 6) == sound
        verdicts.add(bool(sound))
    assert verdicts == {False, True}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_threads_find_a_value_in_any_chunk(dtype):
    values = np.ones(700_001, dtype)
    assert all_finite(values, 2)
    for place in (0, 2**17 - 1, 2**17, 2**18, 700_000):
        assert not all_finite(np.where(np.arange(len(values)) == place, np.nan, values), 2)
