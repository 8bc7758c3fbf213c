"""An immutable sequence of clips whose labels are all of one kind."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, overload

from gpuload.clips.clip import Clip
from gpuload.clips.folder import read_folder
from gpuload.clips.labels import kind_of


class ClipSet(Sequence[Clip]):
    """An immutable sequence of :class:`Clip`. A path stands for its whole file, unlabelled."""

    def __init__(self, clips: Iterable[Clip | str | os.PathLike[str]]) -> None:
        if isinstance(clips, str | os.PathLike | Clip):
            raise TypeError(
                f"clips must be a sequence of clips or paths, got {clips!r}. "
                "Put one video in a list, or read a folder with ClipSet.from_folder()."
            )
        self._clips = tuple(clip if isinstance(clip, Clip) else Clip(clip) for clip in clips)
        _require_one_kind(self._clips)
        if isinstance(clips, ClipSet):
            self._classes = clips._classes

    @classmethod
    def from_folder(cls, root: str | os.PathLike[str]) -> ClipSet:
        """Read ``root/class name/video.mp4``, at any depth, one whole-file clip for each video.

        Ids follow the sorted folder names, unless all the names are numbers, which are then the
        ids. Videos that lie directly in ``root`` give unlabelled clips.
        """
        clips, classes = read_folder(Path(root).expanduser())
        clipset = cls(clips)
        clipset._classes = classes
        return clipset

    @property
    def classes(self) -> dict[Any, Any]:
        """Class id to name, for each head if labels are mappings. Empty without int labels."""
        return {k: dict(v) if isinstance(v, dict) else v for k, v in self._classes.items()}

    @property
    def num_classes(self) -> int | dict[str, int]:
        """The largest class id + 1, for each head if labels are mappings."""
        if any(isinstance(key, str) for key in self._classes):
            return {head: max(ids, default=-1) + 1 for head, ids in self._classes.items()}
        return int(max(self._classes, default=-1)) + 1

    @cached_property
    def _classes(self) -> dict[Any, Any]:
        labels = [clip.label for clip in self._clips]
        if labels and isinstance(labels[0], dict):
            return {head: _numbered([label[head] for label in labels]) for head in labels[0]}
        return _numbered(labels)

    def __len__(self) -> int:
        return len(self._clips)

    def __iter__(self) -> Iterator[Clip]:
        return iter(self._clips)

    @overload
    def __getitem__(self, item: int) -> Clip: ...
    @overload
    def __getitem__(self, item: slice) -> ClipSet: ...
    def __getitem__(self, item: int | slice) -> Clip | ClipSet:
        if not isinstance(item, slice):
            return self._clips[item]
        part = ClipSet(self._clips[item])
        part._classes = self._classes
        return part

    def __repr__(self) -> str:
        files = len({clip.path for clip in self._clips})
        return f"ClipSet({len(self)} clips, {files} files, num_classes={self.num_classes})"


def _numbered(labels: list[Any]) -> dict[int, str]:
    ids = {int(label) for label in labels if isinstance(label, int) and label >= 0}
    return {label: str(label) for label in sorted(ids)}


def _require_one_kind(clips: Sequence[Clip]) -> None:
    first = kind_of(clips[0].label) if clips else None
    for row, clip in enumerate(clips):
        if kind_of(clip.label) != first:
            raise ValueError(
                f"Labels must all be of one kind and shape: clip 0 ({clips[0].path}) has {first}, "
                f"but clip {row} ({clip.path}) has {kind_of(clip.label)}."
            )
