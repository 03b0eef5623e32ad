import numpy as np
import pytest

from fastsvm._dual.cache import RowCache


@pytest.mark.parametrize("capacity", [1, 2, 7, 20])
def test_the_least_recently_used_row_is_evicted(capacity):
    cache = RowCache(capacity * 128 * 4, 20)
    cache.clear(100, 4)
    assert cache.capacity == capacity
    recent = []
    for row in np.random.default_rng(0).integers(20, size=500):
        assert cache.use(row) == (row in recent)
        recent = [*(other for other in recent if other != row), row][-capacity:]
