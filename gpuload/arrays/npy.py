"""Reading a few frames of a ``.npy`` file."""

import math
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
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

    def read(self, index: tuple[int, ...], start: int, out: NDArray[Any]) -> None:
        """Fill ``out``, which is contiguous, from ``array[index][start:]``."""
        with self._opened() as file:
            if self._fortran:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pages:
                    whole = np.ndarray(self.shape, self.dtype, pages, self._offset, order="F")
                    out[...] = whole[index][start : start + len(out)]
                return
            stored = out if out.dtype == self.dtype else np.empty(out.shape, self.dtype)
            first = start + sum(number * self.shape[1] for number in index)
            file.seek(self._offset + first * (stored.nbytes // len(stored)))
            left = stored.reshape(-1).view(np.uint8).data
            while len(left):  # One read may return less than was asked.
                if not (count := file.readinto(left)):
                    raise ValueError(f"{self.path}: {CHANGED}")
                left = left[count:]
            if stored is not out:
                out[...] = stored

    @contextmanager
    def _opened(self) -> Iterator[LocalFile]:
        with LocalFile(self.path, self._fingerprint) as file:
            if self._fortran:
                self._require_unchanged(file)
            yield file
            self._require_unchanged(file)  # It may also change during the read.

    def _require_unchanged(self, file: LocalFile) -> None:
        if file.version().fingerprint != self._fingerprint:
            raise ValueError(f"{self.path}: {CHANGED}")
