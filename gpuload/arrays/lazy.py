"""Arrays that read as they are sliced, such as those of HDF5 and Zarr."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpuload.arrays.npy import Index

_one_at_a_time = threading.Lock()
"""PyTables and netCDF4 give wrong values to two threads at once, even from two files."""


class Sliceable(Protocol):
    @property
    def shape(self) -> Any: ...

    @property
    def dtype(self) -> Any: ...

    def __getitem__(self, index: Any, /) -> Any: ...


def is_sliceable(given: object) -> bool:
    """A closed HDF5 dataset raises when it is asked, so the class is asked first."""
    names = ("__getitem__", "shape", "dtype")
    return all(hasattr(type(given), name) or hasattr(given, name) for name in names)


def as_numpy(name: str, values: Any) -> NDArray[Any]:
    """NumPy lacks bfloat16, which becomes int16. Values on the CPU are not copied."""
    if isinstance(values, Tensor):
        is_bfloat16 = values.dtype == torch.bfloat16
        values = (values.detach().view(torch.int16) if is_bfloat16 else values).numpy(force=True)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(
            f"{name} has masked values, which would pass for real ones. Replace them with filled()."
        )
    array: NDArray[Any] = np.asanyarray(values)
    return array


class LazyArray:
    """Making one asks only for the shape and the dtype."""

    def __init__(self, name: str, array: Any) -> None:
        self._name, self._array = name, array
        with self._naming_failures():
            shape, dtype = array.shape, array.dtype
            self.shape = tuple(int(size) for size in shape or ())
            self.bfloat16 = dtype is torch.bfloat16
            if isinstance(dtype, torch.dtype):
                dtype = as_numpy(name, torch.empty(0, dtype=dtype)).dtype
            self.dtype: np.dtype[Any] = np.dtype(dtype)
        self._folder = os.getcwd() if self._is_hdf5() else ""
        """h5py keeps its file's name as it was typed, and the working directory may change."""

    def read(self, index: Index, out: NDArray[Any]) -> None:
        """Fill ``out`` from one slice of the array."""
        turn = nullcontext() if self._is_of("zarr") else _one_at_a_time
        with turn, self._naming_failures():
            values = as_numpy(self._name, self._array[index[0] if len(index) == 1 else index])
        if values.shape != out.shape or not np.can_cast(values.dtype, self.dtype):
            raise ValueError(
                f"{self._name} gave {values.dtype}{list(values.shape)} for a slice that should be "
                f"{self.dtype}{list(out.shape)}. If it has changed, make a new loader."
            )
        out[...] = values

    def __reduce__(self) -> tuple[Any, ...]:
        """h5py pickles nothing, so a copy opens the file again."""
        array = self._array
        with self._naming_failures():
            if self._is_hdf5() and (path := Path(self._folder, array.file.filename)).is_file():
                return _from_hdf5, (self._name, path, array.name)
        return LazyArray, (self._name, array)

    def _is_of(self, library: str) -> bool:
        return type(self._array).__module__.partition(".")[0] == library

    def _is_hdf5(self) -> bool:
        return self._is_of("h5py") and hasattr(self._array, "id")

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._is_hdf5() and not self._array.id.valid:
                raise ValueError(
                    f"{self._name} is in an HDF5 file that has been closed. Keep the file open for "
                    "as long as the loader is used: a with block closes it at its end."
                ) from error
            error.add_note(f"This was raised while {self._name} was read.")
            raise


def _from_hdf5(name: str, path: Path, dataset: str) -> LazyArray:
    import h5py

    return LazyArray(name, h5py.File(path, "r")[dataset])


def _forget_parents_threads() -> None:
    global _one_at_a_time
    _one_at_a_time = threading.Lock()


os.register_at_fork(after_in_child=_forget_parents_threads)
