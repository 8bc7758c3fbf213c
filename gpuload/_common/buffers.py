"""Using large blocks of host memory again. Fresh pages cost more than filling them does."""

import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_LEAST_BYTES = 1 << 20
"""The system's allocator uses smaller blocks again by itself."""


class BufferPool:
    """It takes no lock, as the garbage collector may give a block back at any moment."""

    def __init__(self) -> None:
        self._spare: deque[Bytes] = deque()

    def borrow(self, size: int) -> Bytes:
        """Return memory that holds anything. It comes back when nothing refers to it any more."""
        if size < _LEAST_BYTES:
            return np.empty(size, np.uint8)
        spare, capacity = self._spare, 1 << (size - 1).bit_length()
        with suppress(IndexError):
            for _ in range(len(spare)):
                if len(memory := spare.popleft()) == capacity:
                    return lent(memory, [size], spare)
                spare.append(memory)
            freed = 0
            while freed < capacity:  # So the pool never outgrows the most that was in use at once.
                freed += len(spare.popleft())
        return lent(np.empty(capacity, np.uint8), [size], spare)

    def release(self) -> None:
        """Free the spare blocks, and those in use when they come back."""
        self._spare = deque()


packet_buffers = BufferPool()
"""All loaders share it, for the packets that they read and the small MP4s that they make."""


def lent(memory: Bytes, shape: Sequence[int], spare: deque[Bytes]) -> Bytes:
    """View the start of ``memory``, which is put in ``spare`` when its last view has gone."""
    return np.asarray(_Loan(memory, shape, spare))


class _Loan:
    """Every array and tensor that views the memory keeps this alive."""

    def __init__(self, memory: Bytes, shape: Sequence[int], spare: deque[Bytes]) -> None:
        self._memory, self._spare = memory, weakref.ref(spare)
        self.__array_interface__ = memory.__array_interface__ | {"shape": tuple(shape)}

    def __del__(self) -> None:
        if (spare := self._spare()) is not None:
            spare.append(self._memory)
