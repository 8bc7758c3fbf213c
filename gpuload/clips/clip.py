"""One labelled span of one video."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import zip_longest
from pathlib import Path
from typing import Any

from gpuload._common.checks import is_number, path_length, require
from gpuload._common.quoting import brief
from gpuload.clips.packed_meta import PackedMeta
from gpuload.clips.segments import Segments
from gpuload.labels.values import kind_of, plain_label
from gpuload.sources.locations import AnyLocation, Location, Url, Video, as_location

_PATHS = (Path, str, Url, os.PathLike)
_set = object.__setattr__


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Clip:
    """The frames of one video that are shown from ``start_s`` up to, but not at, ``end_s``.

    At 10 fps, 1.0 to 1.3 holds frames 10, 11 and 12. Making a clip opens no file. A clip cannot be
    changed, but ``dataclasses.replace`` gives a changed copy. Each argument becomes the attribute
    of the same name.
    """

    path: Location
    """Where the video is: a path, a URL, or either of them leading into a tar or a zip.

    A local one becomes a ``Path``. For a URL, ``str(clip.path)`` gives it back.
    """
    start_s: float
    """When the clip starts, in seconds. Time 0 is the first frame that a player shows."""
    end_s: float | None
    """When the clip ends, in seconds. ``None`` is the end of the file."""
    label: Any = field(hash=False)
    """The label is an int, a float, a sequence of either, a mapping of names to those, or ``None``.
    """
    meta: Mapping[str, Any] | None = field(hash=False)
    """Anything else that you want to keep with the clip, such as a caption."""
    frame_rate: float | None = field(kw_only=True)
    """With a rate, the path is a folder or archive of numbered pictures, shown so many a second."""
    segments: Segments | None = field(default=None, kw_only=True, hash=False)
    """The labelled spans of a clip from :meth:`ClipSet.untrimmed`, in order of their starts.

    Such a clip has no ``label``. As an argument, this takes only the ``segments`` of another clip.
    """

    def __init__(
        self,
        path: AnyLocation,
        start_s: float = 0.0,
        end_s: float | None = None,
        label: Any = None,
        meta: Mapping[str, Any] | None = None,
        *,
        frame_rate: float | None = None,
        segments: Segments | None = None,
    ) -> None:
        # Annotation files make clips by the hundred thousand, so the usual types are tried first,
        # and no message is built before it is needed.
        if not isinstance(path, _PATHS) and not hasattr(path, "storage_options"):
            raise TypeError(f"A clip's path must be a str or a Path, got {brief(path)}.")
        path = as_location(path)
        name = str(path)
        require("\0" not in name, "A clip's path", path, "free of NUL characters")
        path_length("A clip's path", name)
        try:
            require(is_time(start_s) and start_s >= 0, "start_s", start_s, "0 s or more")
            if end_s is not None and not (is_time(end_s) and end_s > start_s):
                require(False, "end_s", end_s, f"None or later than start_s={start_s}")
            label = plain_label(label)
            if frame_rate is not None:
                frame_rate = checked_frame_rate(frame_rate)
            if segments is not None:
                valid = isinstance(segments, Segments)
                require(valid, "segments", segments, "those of a clip from ClipSet.untrimmed()")
                require(label is None, "label", label, "None in a clip that has segments")
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        if name.startswith("~/"):
            path = Path(os.path.expanduser(name))
        _set(self, "path", path)
        _set(self, "start_s", float(start_s))
        _set(self, "end_s", None if end_s is None else float(end_s))
        _set(self, "label", label)
        _set(self, "meta", meta)
        _set(self, "frame_rate", frame_rate)
        _set(self, "segments", segments)

    def __setstate__(self, state: Sequence[Any]) -> None:
        """A pickle from an earlier release lacks the last fields."""
        for each, value in zip_longest(fields(self), state):
            _set(self, each.name, value)

    def __repr__(self) -> str:
        rate = "" if self.frame_rate is None else f", frame_rate={self.frame_rate!r}"
        segments = "" if self.segments is None else f", segments={self.segments!r}"
        return (
            f"{type(self).__qualname__}(path={self.path!r}, start_s={self.start_s!r}, "
            f"end_s={self.end_s!r}, label={self.label!r}, meta={self.meta!r}{rate}{segments})"
        )


_META_SLOT = vars(Clip)["meta"]
_set_path, _set_start, _set_end, _set_label, _set_meta, _set_frame_rate, _set_segments = (
    vars(Clip)[each.name].__set__ for each in fields(Clip)
)


def meta_of(clip: Clip) -> Any:
    """Return a clip's meta, but leave the clip small if it has not been asked for its own yet."""
    meta = _META_SLOT.__get__(clip)
    return meta.unpacked() if type(meta) is PackedMeta else meta


def _lasting_meta(clip: Clip) -> Any:
    _set_meta(clip, meta := meta_of(clip))
    return meta


# A table's clips hold a ``PackedMeta``, which becomes a dict of their own when it is first read.
setattr(Clip, "meta", property(_lasting_meta, _set_meta))  # noqa: B010


def quick_clip(
    path: Location, start_s: float, end_s: float | None, label: Any, meta: Any, rate: float | None
) -> Clip:
    """Make a clip several times faster than ``Clip`` does, if its path and rate need no check."""
    is_usual = type(start_s) is float and 0 <= start_s < math.inf
    if not (is_usual and (end_s is None or (type(end_s) is float and start_s < end_s < math.inf))):
        return Clip(path, start_s, end_s, label, meta, frame_rate=rate)
    clip = object.__new__(Clip)
    _set_path(clip, path)
    _set_start(clip, start_s)
    _set_end(clip, end_s)
    _set_label(clip, None if label is None else plain_label(label))
    _set_meta(clip, meta)
    _set_frame_rate(clip, rate)
    _set_segments(clip, None)
    return clip


def video_of(clip: Clip) -> Video:
    return Video(clip.path, clip.frame_rate)


def checked_frame_rate(value: float) -> float:
    valid = is_time(value) and 1e-6 <= value <= 1e6
    require(valid, "frame_rate", value, "a number of pictures a second, from 1e-6 to a million")
    return float(value)


def kind_of_clip(clip: Clip) -> str:
    return kind_of(clip.label) if clip.segments is None else clip.segments.kind


def require_one_kind(clips: Sequence[Clip]) -> None:
    first = kind_of_clip(clips[0]) if clips else None
    for position, clip in enumerate(clips):
        if kind_of_clip(clip) != first:
            raise ValueError(
                f"Labels must all be of one kind and shape: clip 0 ({clips[0].path}) has {first}, "
                f"but clip {position} ({clip.path}) has {kind_of_clip(clip)}."
            )


def is_time(value: object) -> bool:
    """This is ``is_number``, but several times faster for a float."""
    return math.isfinite(value) if type(value) is float else is_number(value)
