"""Cropping, then scaling and converting to RGB, with FFmpeg's scaler."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from gpuload.decode.base import Bands
from gpuload.decode.regions import region_of, widened
from gpuload.plan.geometry import StoredCrop

_STACK_PIXELS, _STACK_FRAMES = 1 << 18, 32
"""A stack that is larger would not stay in the CPU's cache."""


class Scaler:
    """Gives one crop of ``count`` frames. Pixels far outside it are never touched.

    Where nothing is scaled, several crops are stacked and converted as one picture, and if they
    can be, to planar RGB. The pixels are the same, for much less time with the GIL held.
    """

    def __init__(self, crop: StoredCrop, count: int, *, scales_to_planes: bool = False) -> None:
        """Scaling to planar RGB is twice as fast, but would change a video's released pixels."""
        self._crop = crop
        self._scales_to_planes = scales_to_planes
        self._left = count
        self._held = 0
        self._reformatter = VideoReformatter()
        self._kind: tuple[object, ...] = ()
        self._graph: av.filter.Graph | None = None

    def __call__(self, frame: av.VideoFrame) -> Iterator[Bands]:
        """Take the next frame, and yield those that are ready, following their colour tags."""
        tags = frame.interlaced_frame, frame.colorspace, frame.color_range
        if (kind := (frame.height, frame.width, frame.format.name, *tags)) != self._kind:
            if self._held:
                yield self._finish()
            self._kind = kind
            self._configure(frame)
        self._left, self._held = self._left - 1, self._held + 1
        if self._graph is None:
            yield self._convert(frame)
            return
        self._graph.vpush(frame)
        if self._held == self._stacked:
            yield self._convert(self._graph.vpull())
        elif not self._left:
            yield self._finish()

    def _finish(self) -> Bands:
        """Convert a stack that is not full."""
        graph = cast(av.filter.Graph, self._graph)
        graph.vpush(None)
        return self._convert(graph.vpull())

    def _convert(self, frame: av.VideoFrame) -> Bands:
        y, x, held, self._held = self._y, self._x, self._held, 0
        height, target = y.scaled * self._stacked, "gbrp" if self._planar else "rgb24"
        frame = self._reformatter.reformat(frame, x.scaled, height, target, threads=1)
        planes, channels = frame.planes, 1 if self._planar else 3
        return [
            np.ndarray(
                (held, channels, y.scaled, x.scaled),
                np.uint8,
                cast(bytes, plane),
                strides=(y.scaled * plane.line_size, 1, plane.line_size, channels),
            )[:, :, y.keep, x.keep]
            for plane in (planes[-1], *planes[:-1])  # Red is the last of three.
        ]

    def _configure(self, frame: av.VideoFrame) -> None:
        # Crop edges must fall on chroma samples. Only 4:1:1 and 4:1:0 have them 4 pixels apart.
        step = 4 if "41" in frame.format.name else 2
        y = self._y = region_of(self._crop.y, frame.height, step)
        x = self._x = region_of(self._crop.x, frame.width, step)
        unscaled = frame.format.name in ("yuv420p", "yuvj420p") and all(
            side.length == side.scaled and side.length % 2 == 0 for side in (y, x)
        )
        # At other widths, FFmpeg's SSSE3 code for planar RGB leaves the last columns unwritten.
        if unscaled:
            x = self._x = widened(x, 16, frame.width)
        is_scaled = (y.length, x.length) != (y.scaled, x.scaled)
        self._planar = x.length % 16 == 0 if unscaled else is_scaled and self._scales_to_planes
        most = max(1, _STACK_PIXELS // (y.length * x.length)) if unscaled else 1
        self._stacked = math.ceil(self._left / math.ceil(self._left / min(most, _STACK_FRAMES)))
        filters = []
        if (y.length, x.length) != (frame.height, frame.width):
            filters.append(("crop", f"{x.length}:{y.length}:{x.start}:{y.start}:exact=1"))
        if frame.interlaced_frame:  # Without this, each field would be scaled by itself.
            filters.append(("setfield", "prog"))
        if self._stacked > 1:
            filters.append(("tile", f"1x{self._stacked}"))
        self._graph = None
        if filters:
            graph = self._graph = av.filter.Graph()
            graph.threads = 1
            source = graph.add_buffer(
                width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
            )
            nodes = [graph.add(name, arguments) for name, arguments in filters]
            graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
