"""Reading a few frames of a ``.npy`` file."""

import math
import mmap
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from gpuload.sources.files import version_of
from gpuload.sources.folders import is_file
from gpuload.sources.local_files import LocalFile
from gpuload.sources.versions import CHANGED

Index = tuple[int | slice, ...]
"""It lies within the array, and its slices have no step."""

_HEADER_READERS = {
    (1, 0): npy_format.read_array_header_1_0,
    (2, 0): npy_format.read_array_header_2_0,
}


class NpyFile:
    """Holds a header and no descriptor, so there can be any number of these.

    Frames are read, not mapped, where they lie together. A map would add every page that it has
    touched to the process, and kill it with SIGBUS if the file were saved anew.
    """

    __slots__ = ("_fingerprint", "_fortran", "_offset", "dtype", "path", "shape")

    def __init__(self, path: Path) -> None:
        self.path = path
        self._fingerprint = version_of(path).fingerprint
        if not is_file(path):  # Opening a pipe would hang.
            raise ValueError(
                f"{path} is not a file. For a folder, give sorted(folder.glob('*.npy'))."
            )
        with LocalFile(path, self._fingerprint) as file:
            try:
                header = _HEADER_READERS[npy_format.read_magic(file)](file)
            except (KeyError, SyntaxError, TokenError, TypeError, ValueError) as error:
                raise ValueError(
                    f"{path} is not a .npy file of numbers, or its header is damaged. "
                    "Write it with numpy.save()."
                ) from error
            self._offset = file.tell()
        self.shape, self._fortran, self.dtype = header
        size = self._offset + math.prod(self.shape) * self.dtype.itemsize
        if self._fingerprint[0] < size and not self.dtype.hasobject:
            raise ValueError(
                f"{path} is truncated: it has {self._fingerprint[0]:,} bytes, and its shape "
                f"{list(self.shape)} takes {size:,}. Write it again."
            )

    def read(self, index: Index, out: NDArray[Any]) -> None:
        """Fill ``out`` from ``array[index]``."""
        first, strides = self._place(index)
        with LocalFile(self.path, self._fingerprint) as file:
            reach = sum(
                (size - 1) * stride for size, stride in zip(out.shape, strides, strict=True)
            )
            if reach == (out.size - 1) * self.dtype.itemsize:
                self._read_run(file, first, out.T if self._fortran else out)
            else:
                self._require_unchanged(file)
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pages:
                    pages.madvise(mmap.MADV_RANDOM)  # Reading ahead would fetch the whole file.
                    out[...] = np.ndarray(out.shape, self.dtype, pages, first, strides)
            self._require_unchanged(file)  # It may also change during the read.

    def _place(self, index: Index) -> tuple[int, list[int]]:
        """Return the position of the first value of ``array[index]``, and its strides, in bytes."""
        first, strides = self._offset, []
        for axis in range(len(self.shape)):
            part = index[axis] if axis < len(index) else slice(None)
            faster_axes = self.shape[:axis] if self._fortran else self.shape[axis + 1 :]
            stride = math.prod(faster_axes) * self.dtype.itemsize
            if isinstance(part, slice):
                strides.append(stride)
            first += stride * ((part.start or 0) if isinstance(part, slice) else part)
        return first, strides

    def _read_run(self, file: LocalFile, position: int, out: NDArray[Any]) -> None:
        is_direct = out.dtype == self.dtype and out.flags.c_contiguous
        stored = out if is_direct else np.empty(out.shape, self.dtype)
        if file.read_into(position, stored.reshape(-1).view(np.uint8).data) < stored.nbytes:
            raise ValueError(f"{self.path}: {CHANGED}")
        if not is_direct:
            out[...] = stored

    def _require_unchanged(self, file: LocalFile) -> None:
        if file.version().fingerprint != self._fingerprint:
            raise ValueError(f"{self.path}: {CHANGED}")
