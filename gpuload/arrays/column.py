"""One value for each frame of every array: the features, or a target."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpuload._common.progress import progress
from gpuload.arrays.labels import BEYOND_INT64
from gpuload.arrays.npy import NpyFile
from gpuload.clips.arguments import local_place
from gpuload.sources.locations import AnyLocation

Array = NDArray[Any] | Tensor | str | os.PathLike[str]
Arrays = Array | Iterable[Array]
Given = NDArray[Any] | Tensor | Path

_LARGEST_ITEM = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}
_ONE_ARRAY = "Put a single array in a list."


def parse_arrays(name: str, arrays: Arrays) -> Given | list[Given]:
    """Return one stack, or a list of arrays. No file is opened, and nothing is copied."""
    if isinstance(arrays, np.ndarray) and arrays.ndim == 1 and arrays.dtype.kind in "OU":
        arrays = arrays.tolist()  # Indexing a list of paths or arrays through NumPy gives this.
    if isinstance(arrays, np.ndarray | Tensor | str | os.PathLike):
        return _parse_array(name, arrays)
    if isinstance(arrays, Mapping | set) or not isinstance(arrays, Iterable):
        raise TypeError(
            f"{name} must be a list of arrays, tensors or .npy paths, or one [N, T, ...] of "
            f"those, got a {type(arrays).__name__}."
        )
    if not (listed := [_parse_array(f"{name}[{n}]", array) for n, array in enumerate(arrays)]):
        raise ValueError(f"{name} is empty. Give at least one array or .npy path.")
    return listed


def _parse_array(name: str, array: Array) -> Given:
    if isinstance(array, str | os.PathLike) or hasattr(array, "storage_options"):
        return local_place(f"The path of {name}", cast(AnyLocation, array)).absolute()
    if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
        raise ValueError(
            f"{name} has masked values, which would pass for real ones. Replace them with filled()."
        )
    if isinstance(array, np.ndarray | Tensor):
        return array
    raise TypeError(
        f"{name} must be an array, a tensor or the path of a .npy file, got a "
        f"{type(array).__name__}. Convert it with numpy.asarray()."
    )


class Column:
    """Making one reads the files' headers, and checks that all the arrays' frames are alike."""

    def __init__(self, name: str, given: Given | list[Given]) -> None:
        self._name = name
        self._stacked = not isinstance(given, list)
        listed = given if isinstance(given, list) else [given]
        self._sources = [_source(x) for x in progress(listed, "Indexing", "array", delay_s=2)]
        kinds = (self._kind(number, array) for number, array in enumerate(listed))
        first = next(kinds)
        for number, kind in enumerate(kinds, 1):
            if kind != first:
                raise ValueError(
                    f"Arrays may differ only in their first axis, time: {self.name(0)} has frames "
                    f"of {first}, but {self.name(number)} has {kind}."
                )
        shape = self._sources[0].shape
        self.frame_shape = shape[1 + self._stacked :]
        self.dtype = self._sources[0].dtype.newbyteorder("=")
        self.bfloat16 = _is_bfloat16(listed[0])
        """NumPy lacks it, so the frames are read as int16."""
        self.reads_files = any(isinstance(x, NpyFile | np.memmap) for x in self._sources)
        self.lengths = np.array(
            np.full(shape[0], shape[1]) if self._stacked else [x.shape[0] for x in self._sources],
            np.int64,
        )

    @property
    def paths(self) -> list[Path]:
        return [source.path for source in self._sources if isinstance(source, NpyFile)]

    def name(self, number: int) -> str:
        """Return what the user calls an array."""
        source, name = self._sources[0 if self._stacked else number], f"{self._name}[{number}]"
        return f"{name} ({source.path})" if isinstance(source, NpyFile) else name

    def read(self, number: int, start: int, out: NDArray[Any]) -> None:
        """Fill ``out`` with an array's frames from ``start`` on."""
        source = self._sources[0 if self._stacked else number]
        index = (number,) if self._stacked else ()
        if isinstance(source, NpyFile):
            source.read(index, start, out)
        else:
            out[...] = source[index][start : start + len(out)]
        if self.dtype == np.uint64 and out.dtype == np.int64 and out.min() < 0:
            raise ValueError(f"{self.name(number)} {BEYOND_INT64}")

    def _kind(self, number: int, given: Given) -> str:
        """Describe an array's frames, or raise if they cannot be loaded."""
        source = self._sources[number]
        if source.dtype.itemsize > _LARGEST_ITEM.get(source.dtype.kind, -1):
            raise ValueError(
                f"{self.name(number)} has dtype {source.dtype}, which torch has not. It must hold "
                "numbers: nothing is ever unpickled. Put arrays of unlike lengths in a list."
            )
        if len(source.shape) <= self._stacked or 0 in source.shape:
            got = f"and not empty, got {list(source.shape)}."
            if self._stacked:
                raise ValueError(f"{self._name} must be [N, T, ...] {got} {_ONE_ARRAY}")
            raise ValueError(f"{self.name(number)} must be [T, ...] {got}")
        dtype = "bfloat16" if _is_bfloat16(given) else source.dtype.name
        return f"{dtype}{list(source.shape[1:])}"


def _source(given: Given) -> NpyFile | NDArray[Any]:
    if isinstance(given, Path):
        return NpyFile(given)
    if isinstance(given, Tensor):
        readable = given.detach().view(torch.int16) if _is_bfloat16(given) else given
        return readable.numpy(force=True)
    return given


def _is_bfloat16(given: Given) -> bool:
    return isinstance(given, Tensor) and given.dtype == torch.bfloat16
