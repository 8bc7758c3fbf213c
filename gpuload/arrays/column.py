"""One value for each frame of every array: the features, or a target."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpuload._common.progress import progress
from gpuload.arrays.labels import BEYOND_INT64
from gpuload.arrays.lazy import LazyArray, Sliceable, as_numpy, is_sliceable
from gpuload.arrays.npy import Index, NpyFile
from gpuload.clips.arguments import local_place
from gpuload.sources.locations import AnyLocation

Array = NDArray[Any] | Tensor | Sliceable | str | os.PathLike[str]
Arrays = Array | Iterable[Array]
Given = NDArray[Any] | Tensor | LazyArray | Path

_LARGEST_ITEM = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}
_ONE_ARRAY = "Put a single array in a list."


def parse_arrays(name: str, arrays: Arrays) -> Given | list[Given]:
    """Return one stack, or a list of arrays. No file is opened, and nothing is copied."""
    if _is_column_of_objects(arrays):
        arrays = list(cast(Iterable[Array], arrays))
    if isinstance(arrays, str | os.PathLike) or is_sliceable(arrays):
        return _parse_array(name, cast(Array, arrays))
    # A group of HDF5 or Zarr has keys, and going through it would give only its names.
    if hasattr(arrays, "keys") or isinstance(arrays, set) or not isinstance(arrays, Iterable):
        raise TypeError(
            f"{name} must be a list of arrays, tensors or .npy paths, or one [N, T, ...] of "
            f"those, got a {type(arrays).__name__}. List its arrays in the order that you want."
        )
    if not (listed := [_parse_array(f"{name}[{n}]", array) for n, array in enumerate(arrays)]):
        raise ValueError(f"{name} is empty. Give at least one array or .npy path.")
    return listed


def _is_column_of_objects(arrays: Any) -> bool:
    """True for paths or arrays in a NumPy array or a pandas column, which stands for a list."""
    if not hasattr(arrays, "tolist") and not hasattr(arrays, "to_list"):
        return False
    return len(getattr(arrays, "shape", ())) == 1 and (
        isinstance(next(iter(arrays), None), str | os.PathLike)
        or getattr(arrays.dtype, "kind", "") == "O"
    )


def _parse_array(name: str, array: Array) -> Given:
    if isinstance(array, str | os.PathLike) or hasattr(array, "storage_options"):
        return local_place(f"The path of {name}", cast(AnyLocation, array)).absolute()
    if isinstance(array, np.ndarray):
        return as_numpy(name, array)
    if isinstance(array, Tensor):
        return array
    if is_sliceable(array):
        return LazyArray(name, array)
    raise TypeError(
        f"{name} must be an array, a tensor, the path of a .npy file, or have a shape, a dtype and "
        f"slicing, got a {type(array).__name__}. Convert it with numpy.asarray()."
    )


class Column:
    """Making one reads the files' headers, and checks that all the arrays' frames are alike.

    ``time_axis`` is an axis of each array, so a stack's first axis is not counted.
    """

    def __init__(self, name: str, given: Given | list[Given], time_axis: int = 0) -> None:
        self._name, self._time_axis = name, time_axis
        self._stacked = not isinstance(given, list)
        listed = given if isinstance(given, list) else [given]
        self._sources = [_source(name, x) for x in progress(listed, "Indexing", "array", delay_s=2)]
        kinds = (self._kind(number, array) for number, array in enumerate(listed))
        first = next(kinds)
        for number, kind in enumerate(kinds, 1):
            if kind != first:
                raise ValueError(
                    f"Arrays may differ only along time, which is axis {time_axis}: {self.name(0)} "
                    f"has frames of {first}, but {self.name(number)} has {kind}."
                    + (" If time is another axis, give time_axis=." if name == "arrays" else "")
                )
        self.frame_shape = self._time_first(0)[1:]
        self.dtype = self._sources[0].dtype.newbyteorder("=")
        self.bfloat16 = _is_bfloat16(listed[0])
        """NumPy lacks it, so the frames are read as int16."""
        self.reads_files = any(
            isinstance(x, NpyFile | LazyArray | np.memmap) for x in self._sources
        )
        self.lengths = np.array([self._time_first(n)[0] for n in range(len(listed))], np.int64)
        if self._stacked:
            self.lengths = self.lengths.repeat(self._sources[0].shape[0])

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
        axis = self._time_axis % out.ndim
        index: Index = (number,) if self._stacked else ()
        index += (slice(None),) * axis + (slice(start, start + len(out)),)
        as_stored = np.moveaxis(out, 0, axis) if axis else out
        if isinstance(source, np.ndarray):
            as_stored[...] = source[index]
        else:
            source.read(index, as_stored)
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
        shape = list(source.shape[self._stacked :])
        if not -len(shape) <= self._time_axis < len(shape):
            raise ValueError(
                f"time_axis={self._time_axis} is not an axis of {self.name(number)}, whose shape "
                f"is {shape}. Use -1 for the last axis."
            )
        dtype = "bfloat16" if _is_bfloat16(given) else source.dtype.name
        return f"{dtype}{list(self._time_first(number)[1:])}"

    def _time_first(self, number: int) -> tuple[int, ...]:
        """Return an array's shape as it is delivered."""
        shape = list(self._sources[number].shape[self._stacked :])
        length = shape.pop(self._time_axis)
        return length, *shape


def _source(name: str, given: Given) -> NpyFile | LazyArray | NDArray[Any]:
    if isinstance(given, Path):
        return NpyFile(given)
    return as_numpy(name, given) if isinstance(given, Tensor) else given


def _is_bfloat16(given: Given) -> bool:
    if isinstance(given, LazyArray):
        return given.bfloat16
    return isinstance(given, Tensor) and given.dtype == torch.bfloat16
