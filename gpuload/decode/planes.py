"""The Y, U and V samples that a crop is made from, as views of a decoded frame."""

from functools import lru_cache
from typing import NamedTuple, cast

import av
import numpy as np
from av.video.reformatter import ColorRange

from gpuload.decode.base import Bands, HostPlanes
from gpuload.decode.color import KNOWN_COLORSPACES
from gpuload.decode.regions import Region, region_of
from gpuload.decode.scaling_once import ScaledTogether
from gpuload.index.types import StreamInfo
from gpuload.plan.geometry import StoredCrop

MOST_CONVERTED_PIXELS = 1 << 22
"""A device converts this many pixels at once, or one frame if that has more."""
_BYTES_A_CONVERTED_PIXEL = 48
"""What converting holds at once, most of it as float32. The estimate is meant to be high."""

_ROWS_A_CHROMA_ROW = {"yuv420p": 2, "yuvj420p": 2, "yuv422p": 1, "yuvj422p": 1}
"""The formats whose planes are smaller than RGB. In each, two columns share a chroma sample."""


class _Box(NamedTuple):
    top: int
    left: int
    rows: int
    columns: int


class Window(NamedTuple):
    """Where a crop's samples lie in the frames of one size and format."""

    y: Region
    x: Region
    boxes: tuple[_Box, _Box, _Box]
    is_smaller_than_rgb: bool

    def samples(self, frame: av.VideoFrame) -> Bands:
        """Return Y, U and V, each ``[1, 1, rows, columns]``."""
        bands = []
        for plane, (top, left, rows, columns) in zip(frame.planes, self.boxes, strict=True):
            pitch = plane.line_size
            # If the pitch is negative, the top row is the last in memory.
            offset = (top if pitch > 0 else top + 1 - plane.height) * pitch + left
            shape, strides = (1, 1, rows, columns), (0, 0, pitch, 1)
            bands.append(np.ndarray(shape, np.uint8, cast(bytes, plane), offset, strides))
        return bands


@lru_cache(maxsize=256)
def window_of(crop: StoredCrop, height: int, width: int, pixel_format: str) -> Window:
    y, x = region_of(crop.y, height, 2), region_of(crop.x, width, 2)
    step = _ROWS_A_CHROMA_ROW[pixel_format]
    luma = _Box(y.start, x.start, y.length, x.length)
    chroma = _Box(y.start // step, x.start // 2, -(-y.length // step), -(-x.length // 2))
    size = luma.rows * luma.columns + 2 * chroma.rows * chroma.columns
    return Window(y, x, (luma, chroma, chroma), size < 3 * crop.pixels)


def planes_of(frame: av.VideoFrame, group: ScaledTogether, number: int) -> list[HostPlanes]:
    """Return the planes for each part that shows the group's frame, unless RGB is fewer bytes."""
    pixel_format, colorspace = frame.format.name, frame.colorspace
    if pixel_format not in _ROWS_A_CHROMA_ROW or colorspace not in KNOWN_COLORSPACES:
        return []
    kind = frame.height, frame.width, pixel_format
    window = window_of(group.whole.crop, *kind)
    if not window.is_smaller_than_rgb:
        return []
    if group.is_lone:
        shown = [(group.whole, number, window)]
    else:
        shares = group.shares(number, 1)
        shown = [(part, first, window_of(part.crop, *kind)) for part, first, *_ in shares]
    full_range = "j" in pixel_format or frame.color_range == ColorRange.JPEG
    return [
        HostPlanes(part, first, own.samples(frame), own.y.crop, own.x.crop, colorspace, full_range)
        for part, first, own in shown
    ]


def are_likely_smaller(stream: StreamInfo, scaled_pixels: int) -> bool:
    """Judge a file before its crops are drawn, as if each were its largest square."""
    if not (step := _ROWS_A_CHROMA_ROW.get(stream.pixel_format)):
        return False
    return min(stream.height, stream.width) ** 2 * (1 + 1 / step) < 3 * scaled_pixels


def converting_bytes(scaled_pixels: int) -> int:
    """Return the most of a device's memory that converting takes, however long a clip is."""
    return _BYTES_A_CONVERTED_PIXEL * max(MOST_CONVERTED_PIXELS, scaled_pixels)
