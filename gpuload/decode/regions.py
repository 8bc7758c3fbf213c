"""Which source pixels to crop, so that cropping before scaling gives what cropping after would."""

import math
from functools import lru_cache
from typing import NamedTuple

from gpuload.plan.geometry import AxisCrop

_MAX_SHIFT = 1 / 32
"""How far, in output pixels, cropping first may move the picture from scaling first."""


class Region(NamedTuple):
    """Along one axis: the source pixels to crop, their scaled length, and the part to keep."""

    start: int
    length: int
    scaled: int
    keep: slice


@lru_cache(maxsize=1024)
def region_of(crop: AxisCrop, source: int, step: int) -> Region:
    """Widen a crop until its edges fall on source pixels, as the picture's own edges do."""
    ratio = source / crop.scaled
    margin = 0 if ratio == 1 else math.ceil(max(1, step / ratio))  # The filter reads these.

    def nearest(edge: int) -> int:
        return source if edge == crop.scaled else round(edge * ratio / step) * step

    def aligned(edge: int) -> bool:
        return abs(nearest(edge) / ratio - edge) <= _MAX_SHIFT

    first = next(filter(aligned, range(max(crop.start - margin, 0), -1, -1)))
    stop = next(filter(aligned, range(min(crop.stop + margin, crop.scaled), crop.scaled + 1)))
    start = nearest(first)
    keep = slice(crop.start - first, crop.stop - first)
    return Region(start, min(nearest(stop), source) - start, stop - first, keep)


def widened(region: Region, multiple: int, source: int) -> Region:
    """Take in more of the source, if there is enough, to make an unscaled region a multiple."""
    length = region.length + -region.length % multiple
    start = min(region.start, (source - length) // 2 * 2)
    if start < 0 or start + length < region.start + region.length:
        return region
    shift = region.start - start
    return Region(start, length, length, slice(region.keep.start + shift, region.keep.stop + shift))
