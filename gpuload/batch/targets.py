"""A value for each frame, checked and padded as the frames are."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gpuload._common.quoting import brief
from gpuload.clips.clip import Clip
from gpuload.clips.errors import name_of
from gpuload.labels.heads import Head, by_head, from_heads
from gpuload.labels.tensors import TARGET_DTYPES, Labels, empty_targets
from gpuload.plan.rows import Row

TargetFunction = Callable[[Clip, NDArray[np.float64]], Any]

_Values = dict[Head, NDArray[Any]]
_EXPECTED = (
    "It must return an array of numbers with a value for each of the times that it is given, or "
    "a mapping of names to such arrays."
)


class _Kind(NamedTuple):
    """What one frame's value is, for each head."""

    heads: dict[Head, tuple[np.dtype[Any], tuple[int, ...]]]

    @classmethod
    def of(cls, values: _Values) -> "_Kind":
        heads = values.items()
        return cls({h: (np.dtype(TARGET_DTYPES[x.dtype.kind]), x.shape[1:]) for h, x in heads})

    def __str__(self) -> str:
        words = {
            head: f"{dtype}[{', '.join(map(str, ['T', *shape]))}]"
            for head, (dtype, shape) in self.heads.items()
        }
        return words.get(None) or f"{{{', '.join(f'{brief(h)}: {x}' for h, x in words.items())}}}"


class FrameTargets:
    """The first clip's targets settle the heads, shapes and dtypes of all, fillers included."""

    def __init__(self, function: TargetFunction | None) -> None:
        """Without a function, the rows are of untrimmed clips, whose segments give them."""
        self._function = function
        self._first: tuple[Clip, _Kind] | None = None

    @property
    def is_settled(self) -> bool:
        return self._first is not None

    def of(self, row: Row) -> _Values:
        """Return one row's targets, before they are padded."""
        values = _checked(self._given(row), row)
        kind = _Kind.of(values)
        first_clip, first = self._first = self._first or (row.clip, kind)
        if kind != first:
            raise ValueError(
                f"targets= returned {kind} for {name_of(row.clip)}, but {first} for "
                f"{name_of(first_clip)}. Only T may differ between clips, so give each the same "
                "names and kinds of number, and pad any other axis to one size."
            )
        return values

    def padded(self, rows: Iterable[tuple[int, Row]], shape: tuple[int, int]) -> Labels:
        """Return ``[B, T, ...]`` on the CPU, with each of ``rows`` at its place in the batch."""
        padded: _Values = {}
        for place, row in rows:
            values = self.of(row)
            padded = padded or self._blank(shape)
            for head, own in values.items():
                padded[head][place, : len(own)] = own
        heads = (padded or self._blank(shape)).items()
        targets: Labels = from_heads({head: torch.from_numpy(own) for head, own in heads})
        return targets

    def _given(self, row: Row) -> Any:
        if self._function is None:
            assert row.segments is not None
            return row.segments.labels_of(row.frames)
        try:
            return self._function(row.clip, row.times_s.copy())
        except Exception as error:
            error.add_note(f"It was raised by the targets= function, for {name_of(row.clip)}.")
            raise

    def _blank(self, shape: tuple[int, int]) -> _Values:
        assert self._first is not None, "A row's targets must be seen first."
        blank = {}
        for head, (dtype, frame_shape) in self._first[1].heads.items():
            blank[head], padding = empty_targets(shape + frame_shape, dtype)
            blank[head].fill(padding)
        return blank


def _checked(given: Any, row: Row) -> _Values:
    def mistake(what: str, head: Head = None) -> ValueError:
        part = "" if head is None else f" as {brief(head)}"
        return ValueError(f"targets= returned {what}{part} for {name_of(row.clip)}. {_EXPECTED}")

    values = {}
    for head, value in (by_head(given) or {None: given}).items():
        if (array := _as_array(value)) is None:
            raise mistake(brief(value), head)
        if len(array) != len(row.times_s):
            raise mistake(f"{len(array):,} values in place of {len(row.times_s):,}", head)
        if array.dtype == np.uint64 and array.max(initial=0) >= 2**63:
            raise mistake("an integer that is too large for int64", head)
        values[head] = array
    return values


def _as_array(value: Any) -> NDArray[Any] | None:
    """Return ``None`` for anything but an array of numbers. Masked ones would pass for real."""
    if isinstance(value, torch.Tensor):
        value = (value.float() if value.is_floating_point() else value).numpy(force=True)
    if isinstance(value, Mapping) or np.ma.is_masked(value):
        return None
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):  # Its parts have unlike shapes.
        return None
    return array if array.ndim and array.dtype.kind in TARGET_DTYPES else None
