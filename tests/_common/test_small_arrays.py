"""Each function gives what NumPy's does, for few numbers and for many."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuload._common import small_arrays

COUNTS = [0, 1, 2, 30, 500, 501, 3000]


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_sorting_and_adding_agree_with_numpy(count, dtype):
    numbers = np.random.default_rng(count).integers(-5, count + 1, count, dtype)
    assert_array_equal(small_arrays.sort(numbers), np.sort(numbers), strict=True)
    assert_array_equal(small_arrays.unique(numbers), np.unique(numbers), strict=True)
    assert small_arrays.total(numbers * 500_000) == 500_000 * numbers.sum()


@pytest.mark.parametrize("count", [-1, *COUNTS])
def test_a_range_is_the_callers_to_change(count):
    small_arrays.arange(count)[:] = -1
    assert_array_equal(small_arrays.arange(count), np.arange(count), strict=True)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("length", COUNTS)
def test_searching_agrees_with_numpy(length, side):
    rng = np.random.default_rng(length)
    array = np.sort(rng.integers(0, length + 1, length))
    drawn = [rng.integers(-4, 2 * length + 4, count) / 2 for count in COUNTS]
    for values in [*drawn, 1, [[0, 1]], [-np.inf, np.inf]]:
        found = small_arrays.searchsorted(array, values, side)
        assert_array_equal(found, array.searchsorted(values, side), strict=True)
    for value in drawn[3].tolist():
        assert small_arrays.count_below(array, value) == (array < value).sum()
