"""Cropping, then scaling and converting to RGB, with FFmpeg's scaler."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from gpuload.cut import View
from gpuload.plan import Window

_MAX_SHIFT = 1 / 32
"""How far, in output pixels, cropping first may move the picture from scaling first."""


class _Region(NamedTuple):
    """Along one axis: the source pixels to crop, their scaled length, and the part to keep."""

    start: int
    length: int
    scaled: int
    keep: slice


class Scaler:
    """Gives one view of frames. Pixels far outside its windows are never touched."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._reformatter = VideoReformatter()
        self._shape: tuple[int, int, str, bool] | None = None

    def __call__(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        """Return the windows as ``[H, W, 3]``, following the frame's colour tags."""
        shape = frame.height, frame.width, frame.format.name, frame.interlaced_frame
        if shape != self._shape:
            self._shape = shape
            self._configure(frame)
        if self._graph is not None:
            self._graph.vpush(frame)
            frame = self._graph.vpull()
        y, x = self._y, self._x
        frame = self._reformatter.reformat(frame, x.scaled, y.scaled, "rgb24", threads=1)
        return cast(NDArray[np.uint8], frame.to_ndarray()[y.keep, x.keep])

    def _configure(self, frame: av.VideoFrame) -> None:
        # Crop edges must fall on chroma samples. Only 4:1:1 and 4:1:0 have them 4 pixels apart.
        step = 4 if "41" in frame.format.name else 2
        y = self._y = _region(self._view.y, frame.height, step)
        x = self._x = _region(self._view.x, frame.width, step)
        self._graph = None
        if (y.length, x.length) != (frame.height, frame.width) or frame.interlaced_frame:
            graph = self._graph = av.filter.Graph()
            graph.threads = 1
            source = graph.add_buffer(
                width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
            )
            crop = graph.add("crop", f"{x.length}:{y.length}:{x.start}:{y.start}:exact=1")
            whole = graph.add("setfield", "prog")  # Or each field would be scaled by itself.
            graph.link_nodes(source, crop, whole, graph.add("buffersink")).configure()


@lru_cache(maxsize=1024)
def _region(window: Window, source: int, step: int) -> _Region:
    """Widen a window until its edges fall on source pixels, as the picture's own edges do."""
    ratio = source / window.scaled
    margin = 0 if ratio == 1 else math.ceil(max(1, step / ratio))  # What the filter reaches.

    def nearest(edge: int) -> int:
        return source if edge == window.scaled else round(edge * ratio / step) * step

    def aligned(edge: int) -> bool:
        return abs(nearest(edge) / ratio - edge) <= _MAX_SHIFT

    first = next(filter(aligned, range(max(window.start - margin, 0), -1, -1)))
    stop = next(filter(aligned, range(min(window.stop + margin, window.scaled), window.scaled + 1)))
    start = nearest(first)
    keep = slice(window.start - first, window.stop - first)
    return _Region(start, min(nearest(stop), source) - start, stop - first, keep)
