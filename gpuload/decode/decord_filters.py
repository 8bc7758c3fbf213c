"""The filters that give only the wanted part of decord's picture, with the very same pixels."""

from typing import NamedTuple

from gpuload.fetch.types import DecodeTask
from gpuload.index.settings import changes_settings
from gpuload.index.units import NAL_CODECS
from gpuload.plan.geometry import AxisCrop

_UNPADDED_WIDTH = 32
"""FFmpeg pads rows to a multiple of this, and decord copies a picture whose rows are padded."""


class Filters(NamedTuple):
    source: str
    """What the decoder is expected to give. Any other picture is scaled to fit."""
    chain: str
    y: AxisCrop
    x: AxisCrop
    """The part of the scaled picture that comes out."""


def filters_for(task: DecodeTask) -> Filters:
    stream, crops = task.cut.file.stream, [part.scaled for part in task.cut.parts]
    y, x = _around([crop.y for crop in crops]), _around([crop.x for crop in crops])
    size, pixel_format = f"{stream.width}x{stream.height}", stream.plain_pixel_format
    if stream.full_range and pixel_format == "yuv420p" and stream.codec in NAL_CODECS:
        pixel_format = "yuvj420p"
    source = f"video_size={size}:pix_fmt={pixel_format}:time_base=1/25:pixel_aspect=1/1"
    y, x = _widened(y, 2), _widened(x, _UNPADDED_WIDTH)
    if not _converts_each_pixel_alone(task):
        # A crop leaves the rows as far apart as they were. FFmpeg packs them faster than decord.
        chain = f"scale={x.scaled}:{y.scaled},format=rgb24,{_crop(y, x)},copy"
        return Filters(source, chain, y, x)
    # This does nothing, unless damage changes the size. The crop would then be out of bounds.
    guard = f"scale={size},format={pixel_format}"
    return Filters(source, f"{guard},{_crop(y, x)},scale,format=rgb24", y, x)


def _converts_each_pixel_alone(task: DecodeTask) -> bool:
    """Whether no pixel is mixed with its neighbours, so that the crop may come first."""
    stream = task.cut.file.stream
    set_ups = (run.packets[place] for run in task.runs for place in run.set_ups)
    return (
        task.cut.parts[0].crop.scale == (stream.height, stream.width)
        and stream.plain_pixel_format == "yuv420p"
        and stream.height % 2 == stream.width % 2 == 0
        and stream.codec in NAL_CODECS
        and not any(changes_settings(stream, packet) for packet in set_ups)
    )


def _around(sides: list[AxisCrop]) -> AxisCrop:
    start, stop = min(side.start for side in sides), max(side.stop for side in sides)
    return AxisCrop(sides[0].scaled, start, stop - start)


def _widened(side: AxisCrop, multiple: int) -> AxisCrop:
    """Start on a sample of chroma, and have a multiple for a length if there is room."""
    start = side.start - side.start % 2
    length = side.stop - start
    length = min(length + -length % multiple, side.scaled)
    return AxisCrop(side.scaled, min(start, side.scaled - length), length)


def _crop(y: AxisCrop, x: AxisCrop) -> str:
    return f"crop={x.length}:{y.length}:{x.start}:{y.start}"
