"""Cropping, then scaling and converting to RGB, with FFmpeg's scaler."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import cast

import av
import av.filter
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from gpuload.decode.base import Bands
from gpuload.decode.planes import Window, window_of
from gpuload.decode.regions import Region, region_of
from gpuload.plan.geometry import StoredCrop

_STACK_PIXELS, _STACK_FRAMES = 1 << 19, 32
"""A stack that is larger would not stay in the CPU's cache."""


class Scaler:
    """Gives one crop of ``count`` frames. Pixels far outside it are never touched."""

    def __init__(
        self, crop: StoredCrop, count: int, *, scales_to_planes: bool = False, stacks: bool = True
    ) -> None:
        """Scaling to planar RGB is twice as fast, but would change a video's released pixels.

        Unless it ``stacks``, no frame is held back, so it need not be given all of them.
        """
        self._crop = crop
        self._scales_to_planes = scales_to_planes
        self._most_stacked = _STACK_FRAMES if stacks else 1
        self._left = count
        self._kind: tuple[object, ...] = ()
        self._way: _Stacking | _Scaling | None = None

    def __call__(self, frame: av.VideoFrame) -> Iterator[Bands]:
        """Take the next frame, and yield those that are ready, following their colour tags."""
        tags = frame.interlaced_frame, frame.colorspace, frame.color_range
        kind = frame.height, frame.width, frame.format.name, *tags
        if self._way is None or kind != self._kind:
            if isinstance(self._way, _Stacking) and self._way.held:
                yield self._way.convert()
            self._kind, self._way = kind, self._way_for(frame)
        self._left -= 1
        if isinstance(self._way, _Scaling):
            yield self._way.convert(frame)
            return
        self._way.add(frame)
        if self._way.held == self._way.room or not self._left:
            yield self._way.convert()

    def _way_for(self, frame: av.VideoFrame) -> "_Stacking | _Scaling":
        pixel_format = frame.format.name
        # Crop edges must fall on chroma samples. Only 4:1:1 and 4:1:0 have them 4 pixels apart.
        step = 4 if "41" in pixel_format else 2
        y = region_of(self._crop.y, frame.height, step)
        x = region_of(self._crop.x, frame.width, step)
        is_scaled = (y.length, x.length) != (y.scaled, x.scaled)
        if is_scaled or pixel_format not in ("yuv420p", "yuvj420p") or y.length % 2 or x.length % 2:
            return _Scaling(frame, y, x, is_planar=is_scaled and self._scales_to_planes)
        most = min(max(_STACK_PIXELS // (y.length * x.length), 1), self._most_stacked)
        room = math.ceil(self._left / math.ceil(self._left / most))  # The last is nearly full too.
        window = window_of(self._crop, frame.height, frame.width, pixel_format)
        return _Stacking(frame, window, room)


class _Stacking:
    """Unscaled crops in 4:2:0 are converted as one tall picture: the same pixels, in less time."""

    def __init__(self, frame: av.VideoFrame, window: Window, room: int) -> None:
        self.room, self.held = room, 0
        self._window = window
        self._reformatter = VideoReformatter()
        # At other widths, FFmpeg's SSSE3 code for planar RGB leaves the last columns unwritten.
        width = window.x.length + -window.x.length % 16
        stack = self._stack = av.VideoFrame(width, room * window.y.length, frame.format.name)
        stack.colorspace, stack.color_range = frame.colorspace, frame.color_range
        self._places = [
            _pictures(plane, room, 1, box.rows, box.columns)
            for plane, box in zip(stack.planes, window.boxes, strict=True)
        ]

    def add(self, frame: av.VideoFrame) -> None:
        for place, samples in zip(self._places, self._window.samples(frame), strict=True):
            place[self.held] = samples
        self.held += 1

    def convert(self) -> Bands:
        held, self.held = self.held, 0
        rgb = self._reformatter.reformat(self._stack, format="gbrp", threads=1)
        return _bands(rgb, held, self._window.y, self._window.x)


class _Scaling:
    """Any other frame is cropped by a filter, which copies nothing, and converted by itself."""

    def __init__(self, frame: av.VideoFrame, y: Region, x: Region, *, is_planar: bool) -> None:
        self._y, self._x = y, x
        self._target = "gbrp" if is_planar else "rgb24"
        self._reformatter = VideoReformatter()
        filters = []
        if (y.length, x.length) != (frame.height, frame.width):
            filters.append(("crop", f"{x.length}:{y.length}:{x.start}:{y.start}:exact=1"))
        if frame.interlaced_frame:  # Without this, each field would be scaled by itself.
            filters.append(("setfield", "prog"))
        self._graph = _graph_of(frame, filters) if filters else None

    def convert(self, frame: av.VideoFrame) -> Bands:
        y, x = self._y, self._x
        if self._graph is not None:
            self._graph.vpush(frame)
            frame = self._graph.vpull()
        rgb = self._reformatter.reformat(frame, x.scaled, y.scaled, self._target, threads=1)
        return _bands(rgb, 1, y, x)


def _graph_of(frame: av.VideoFrame, filters: list[tuple[str, str]]) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
    )
    nodes = [graph.add(name, arguments) for name, arguments in filters]
    graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
    return graph


def _bands(rgb: av.VideoFrame, count: int, y: Region, x: Region) -> Bands:
    """Return the kept pixels of the first ``count`` pictures in a packed or planar frame."""
    planes = rgb.planes
    return [
        _pictures(plane, count, 3 // len(planes), y.scaled, x.scaled)[:, :, y.keep, x.keep]
        for plane in (planes[-1], *planes[:-1])  # Red is the last of three.
    ]


def _pictures(
    plane: av.video.plane.VideoPlane, count: int, channels: int, rows: int, columns: int
) -> NDArray[np.uint8]:
    """View a plane as pictures that lie one below another."""
    strides = rows * plane.line_size, 1, plane.line_size, channels
    return np.ndarray((count, channels, rows, columns), np.uint8, cast(bytes, plane), 0, strides)
