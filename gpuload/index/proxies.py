"""Reading a proxy: the tag by which it says that it is one, and which frames it can give.

The tag is in the file, so it holds wherever the proxy is moved and however it is listed.
"""

import re
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gpuload._common.errors import BadVideoError
from gpuload._common.messages import Message
from gpuload.index.summary import Summary, UnevenTimesError
from gpuload.index.types import TOLERANCE_S, Size, VideoIndex

FORMAT_VERSION = 1

_TAG = re.compile(r"gpuload proxy, format (\d{1,9})\b(?:, (\d+(?:\.\d+)?(?:e[-+]\d+)?) fps)?")
_SIZE = re.compile(r", from ([1-9]\d{0,8})x([1-9]\d{0,8})\b")
_EVERY_FRAME = ", every frame"

_earliness_s: WeakKeyDictionary[VideoIndex, tuple[float, float]] = WeakKeyDictionary()
"""The least and the most by which a proxy's frames begin early. Finding them takes every frame."""


def write_tag(fps: float, source_size: Size | None, has_every_frame: bool) -> str:
    """Return the text for the container's comment."""
    size = f", from {source_size[1]}x{source_size[0]}" if source_size else ""
    frames = _EVERY_FRAME if has_every_frame else ""
    return f"gpuload proxy, format {FORMAT_VERSION}, {float(fps)!r} fps{size}{frames}"


def says_every_frame(comment: str) -> bool:
    """Whether it is the tag of a proxy that has dropped none of its source's frames."""
    return bool(_TAG.match(comment)) and _EVERY_FRAME in comment


def read_source_size(comment: str) -> Size | None:
    """Return the upright size of the video that a proxy was made from, if its tag has that."""
    size = (tag := _TAG.match(comment)) and _SIZE.match(comment, tag.end())
    return (int(size[2]), int(size[1])) if size else None


def read_tag(comment: str) -> float | None:
    """Return the frames a second that a proxy holds, or ``None`` for any other file.

    Whatever follows them is ignored, so that more can be added within this format.
    """
    if not (match := _TAG.match(comment)):
        return None
    if int(match[1]) > FORMAT_VERSION:
        raise BadVideoError(
            f"is a proxy of format {match[1]}, and this gpuload reads up to {FORMAT_VERSION}. "
            "Upgrade gpuload."
        )
    return float(match[2] or 0) or None


def require_rate(index: VideoIndex | Summary, fps: float) -> None:
    """Raise if the file is a proxy that holds fewer frames a second than ``fps``."""
    if (held := index.stream.proxy_fps) and fps > held + 1e-9:
        template = (
            "is a proxy that holds {held:g} frames a second, and {fps=:g} asks for more. "
            "Lower {@fps}, or cache the sources with {fps=:g}."
        )
        raise BadVideoError(Message(template, held=held, fps=fps))


def require_every_frame(index: VideoIndex | Summary, stride: int) -> None:
    """Raise if the file is a proxy whose frames may not be all of its source's."""
    if (held := index.stream.proxy_fps) is None:
        return
    if isinstance(index, Summary):
        raise UnevenTimesError  # Only the whole index can tell.
    if not index.has_every_frame:
        template = (
            "is a proxy that keeps at most {held:g} frames a second, and {stride=} counts every "
            "frame of the source. Give {@fps} in its place, as the source's rate divided by "
            "{stride}. Or cache the sources in a new folder at twice their rate, which keeps "
            "each frame once."
        )
        raise BadVideoError(Message(template, held=held, stride=stride))


def holds_fewer(index: VideoIndex | Summary, frames: int, seconds: float) -> bool:
    """Whether the file is a proxy that has fewer than ``frames`` in a span of ``seconds``."""
    return index.stream.proxy_fps is not None and frames >= index.stream.proxy_fps * seconds + 1


def on_proxy_grid(index: VideoIndex, times_s: NDArray[np.float64]) -> NDArray[np.float64]:
    """Move times onto a proxy's even grid. The times of any other file stay as they are.

    A proxy's frame ``k`` is the one on screen at ``k / fps``, and began up to one source frame
    before that. Times that fell among those uneven starts would repeat some frames and skip
    others, so every frame is taken to begin as early as the earliest.
    """
    if (fps := index.stream.proxy_fps) is None:
        return times_s
    if index not in _earliness_s:
        early_s = np.arange(len(index.times_s)) / fps - index.times_s
        _earliness_s[index] = early_s.min(), early_s.max()
    least_s, most_s = _earliness_s[index]
    if least_s < -2 * TOLERANCE_S:  # The source had too few frames to fill the grid.
        return times_s
    if most_s <= TOLERANCE_S:  # They all begin on the grid.
        return times_s
    on_grid: NDArray[np.float64] = np.floor((times_s + most_s + TOLERANCE_S) * fps) / fps
    return on_grid
