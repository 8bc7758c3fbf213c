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

    @property
    def crop(self) -> AxisCrop:
        """The same crop, taken from the region alone."""
        return AxisCrop(self.scaled, self.keep.start, self.keep.stop - self.keep.start)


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
