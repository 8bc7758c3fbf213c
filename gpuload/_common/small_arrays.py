"""What NumPy does to a few numbers, but without releasing the GIL.

NumPy's sorts, searches and ranges release it however small their arrays are. A training loop then
takes it, and must soon sleep and wake again to hand it back, which costs far more than the call.
"""

from bisect import bisect_left, bisect_right
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Side = Literal["left", "right"]

_FEW = 500
"""With more numbers than this, even NumPy's arithmetic releases the GIL."""
_FIRST_NUMBERS = np.arange(_FEW)


def arange(count: int) -> NDArray[np.int64]:
    return _FIRST_NUMBERS[:count].copy() if 0 <= count <= _FEW else np.arange(count)


def sort(numbers: NDArray[np.signedinteger]) -> NDArray[np.signedinteger]:
    if len(numbers) > _FEW:
        return np.sort(numbers)
    return np.array(sorted(numbers.tolist()), numbers.dtype)


def unique(numbers: NDArray[np.signedinteger]) -> NDArray[np.signedinteger]:
    if len(numbers) > _FEW:
        return np.unique(numbers)
    return np.array(sorted(set(numbers.tolist())), numbers.dtype)


def total(numbers: NDArray[np.signedinteger]) -> int:
    return int(numbers.sum() if len(numbers) > _FEW else sum(numbers.tolist()))


def count_below(array: NDArray[Any], value: float) -> int:
    """Do as :func:`searchsorted` does for one value."""
    if isinstance(array, np.ndarray):
        return bisect_left(array, value)
    return int(array.searchsorted(value))


def searchsorted(array: NDArray[Any], values: ArrayLike, side: Side = "left") -> NDArray[np.intp]:
    """No value may be NaN. What only stands in for an array is left to search by itself."""
    values = np.asarray(values)
    if not (isinstance(array, np.ndarray) and values.ndim == 1 and 0 < len(values) <= _FEW):
        return array.searchsorted(values, side)
    bisect, sought = bisect_left if side == "left" else bisect_right, values.tolist()
    first, stop = bisect(array, min(sought)), bisect(array, max(sought))
    near = array[first:stop].tolist() if stop - first <= _FEW else array[first:stop]
    return np.array([first + bisect(near, value) for value in sought], np.intp)
