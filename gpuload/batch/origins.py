"""Where a batch's rows came from: their clips, and their places in the original pictures."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gpuload._common.quoting import brief
from gpuload.clips.clip import Clip
from gpuload.index.types import Size
from gpuload.plan.geometry import AxisCrop, Crop
from gpuload.sources.locations import Location

FindSize = Callable[[Location], Size | None]
"""It gives the size of a proxy's source, if that was recorded outside the proxy."""


class Origin(NamedTuple):
    """These are as in a ``Row``."""

    crop: Crop
    original: Size | Location


class RowClips(list[Clip | None]):
    """Each row's clip, or ``None`` for a filler. A loader adds what boxes need to be mapped."""

    def __init__(
        self,
        clips: Iterable[Clip | None],
        origins: Sequence[Origin | None] | None = None,
        find_size: FindSize | None = None,
    ) -> None:
        super().__init__(clips)
        self._origins, self._find_size = origins, find_size

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Lightning copies every batch to change its precision, and a meta may hold anything."""
        return copy(self)

    def map_boxes(self, row: int, xyxy: Any) -> Tensor:
        if not -len(self) <= row < len(self):
            raise IndexError(f"There is no row {row} in a batch of {len(self)}.")
        if self._origins is None:
            raise ValueError(
                "map_boxes() needs the clips and crops of a VideoLoader's batch. This batch was "
                "made in another way, or its clips were replaced."
            )
        if (origin := self._origins[row]) is None:
            raise ValueError(
                f"Row {row} is a filler, which has no picture to map boxes to. Leave out the rows "
                "whose batch.clips[row] is None."
            )
        (height, width), crop = self._original_size(origin), origin.crop
        x0, y0, x1, y1 = _as_boxes(xyxy).unbind(-1)
        x0, x1 = _in_crop(x0, width, crop.x), _in_crop(x1, width, crop.x)
        y0, y1 = _in_crop(y0, height, crop.y), _in_crop(y1, height, crop.y)
        if crop.flipped:
            x0, x1 = crop.x.length - x1, crop.x.length - x0
        return torch.stack([x0, y0, x1, y1], -1)

    def _original_size(self, origin: Origin) -> Size:
        if isinstance(origin.original, tuple):
            return origin.original
        if self._find_size and (size := self._find_size(origin.original)):
            return size
        raise ValueError(
            f"{origin.original} is a proxy that does not know its source's size, as an earlier "
            "gpuload made it, so boxes cannot be mapped. Call cache() once with the sources in "
            "place and the same short_side and fps, which records the sizes and encodes nothing. "
            "If the proxy was made from another, or has left its cache's folder, or that is "
            "read-only or at a URL, cache the original videos to a new folder."
        )


def _in_crop(places: Tensor, whole: int, crop: AxisCrop) -> Tensor:
    return places * (crop.scaled / whole) - crop.start


def _as_boxes(xyxy: Any) -> Tensor:
    expected = "xyxy must be boxes as [..., 4], each x0, y0, x1, y1"
    try:
        boxes = xyxy if isinstance(xyxy, Tensor) else torch.from_numpy(np.array(xyxy, np.float32))
    except (TypeError, ValueError):
        raise ValueError(f"{expected}, got {brief(xyxy)}.") from None
    if boxes.shape == (0,):  # An empty list has no second axis.
        boxes = boxes.reshape(0, 4)
    if boxes.shape[-1:] != (4,):
        raise ValueError(f"{expected}, got the shape {list(boxes.shape)}.")
    return boxes.float()
