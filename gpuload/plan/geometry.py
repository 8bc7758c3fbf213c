"""Which pixels of a clip are taken, and at what scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from gpuload._common import checks
from gpuload._common.errors import BadVideoError
from gpuload._common.messages import Message
from gpuload.index.types import Orientation
from gpuload.plan import boxes
from gpuload.plan.views import ONLY_VIEW, View

CropMode = Literal["center", "random", "random_resized", "multi_scale", "stretch"]

DEFAULT_CROP_SCALE = (0.08, 1.0)
DEFAULT_CROP_RATIO = (3 / 4, 4 / 3)

_AT_SHORT_SIDE = ("center", "random")
"""These crops cut the scaled picture. The others set their own scale."""

_Pair = tuple[int, int]


class AxisCrop(NamedTuple):
    """Along one axis: scale the whole picture to ``scaled``, keep ``length`` from ``start``.

    Every kind of crop is put this way because it is the only way that decord can crop. Other
    backends reach the same pixels by cropping first.
    """

    scaled: int
    start: int
    length: int

    @property
    def stop(self) -> int:
        return self.start + self.length

    def in_source(self, source: int) -> tuple[float, float]:
        """Return the crop's edges in a picture that is ``source`` pixels long."""
        return self.start * source / self.scaled, self.stop * source / self.scaled

    def mirrored(self) -> "AxisCrop":
        return self._replace(start=self.scaled - self.stop)


class StoredCrop(NamedTuple):
    """A crop of the picture as it is stored: take both axes' parts, flip, and then transpose."""

    y: AxisCrop
    x: AxisCrop
    flip_y: bool
    flip_x: bool
    transpose: bool

    @property
    def pixels(self) -> int:
        return self.y.length * self.x.length

    @property
    def scale(self) -> tuple[int, int]:
        """The height and width that the whole picture is scaled to."""
        return self.y.scaled, self.x.scaled

    @property
    def flipped_axes(self) -> list[int]:
        """Those of ``[frames, 3, H, W]``."""
        return [axis for axis, is_flipped in ((2, self.flip_y), (3, self.flip_x)) if is_flipped]


class Crop(NamedTuple):
    """A crop of the upright picture, and whether the result is then flipped left to right."""

    y: AxisCrop
    x: AxisCrop
    flipped: bool

    def as_stored(self, orientation: Orientation) -> StoredCrop:
        y = self.y.mirrored() if orientation.flip_y else self.y
        x = self.x.mirrored() if orientation.flip_x else self.x
        flip_y, flip_x = orientation.flip_y, orientation.flip_x != self.flipped
        if orientation.transpose:
            return StoredCrop(x, y, flip_x, flip_y, transpose=True)
        return StoredCrop(y, x, flip_y, flip_x, transpose=False)


@dataclass(frozen=True, slots=True)
class Geometry:
    short_side: int | Sequence[int] | None
    size: int | Sequence[int] | None
    crop: CropMode
    crop_scale: Sequence[float]
    crop_ratio: Sequence[float]
    flip: float

    def __post_init__(self) -> None:
        checks.one_of("crop", self.crop, get_args(CropMode))
        self._check_short_side()
        valid = checks.is_number(self.flip) and 0 <= self.flip <= 1
        checks.require(valid, "flip", self.flip, "a probability from 0 to 1")
        valid = _is_range(self.crop_scale) and self.crop_scale[1] <= 1
        checks.require(
            valid, "crop_scale", self.crop_scale, "(low, high) with 0 < low <= high <= 1"
        )
        valid = _is_range(self.crop_ratio)
        checks.require(valid, "crop_ratio", self.crop_ratio, "(low, high) with 0 < low <= high")
        ranges = tuple(self.crop_scale), tuple(self.crop_ratio)
        if self.crop != "random_resized" and ranges != (DEFAULT_CROP_SCALE, DEFAULT_CROP_RATIO):
            raise ValueError(
                Message("crop_scale and crop_ratio apply only to {crop='random_resized'}.")
            )
        if self.size is None:
            if self.crop != "center":
                raise ValueError(
                    Message("{crop=} needs a size, such as {size=224}.", crop=self.crop)
                )
            return
        sides = self.size if isinstance(self.size, Sequence) else (self.size, self.size)
        valid = len(sides) == 2 and all(checks.is_integer(side) and side >= 1 for side in sides)
        checks.require(valid, "size", self.size, "a positive integer, (height, width), or None")
        least = least_short_side(self.short_side)
        if self.crop in _AT_SHORT_SIDE and least and least < min(sides):
            raise ValueError(
                self._too_small("{size=} does not fit in a picture with {short_side=}.")
            )

    @property
    def draws_scale(self) -> bool:
        """Whether the rows of one clip may each be at another scale."""
        is_jittered = isinstance(self.short_side, Sequence) and len(set(self.short_side)) > 1
        return is_jittered or self.crop in ("random_resized", "multi_scale")

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        """Return the size that an upright picture has in a batch. Raise if it cannot have it."""
        scaled = self._scaled(height, width, least_short_side(self.short_side))
        if self.size is None:
            return scaled
        covered = all(have >= want for have, want in zip(scaled, self._output(), strict=True))
        if self.crop in _AT_SHORT_SIDE and not covered:
            cause = "{short_side=} scales it to {scaled} (height, width), which does not "
            cause += "cover {size=}."
            raise BadVideoError(self._too_small(cause, scaled=scaled))
        return self._output()

    def choose(
        self, height: int, width: int, rng: np.random.Generator, view: View = ONLY_VIEW
    ) -> Crop:
        """Choose the crop for an upright picture that has passed :meth:`output_size`."""
        flipped = bool(rng.random() < self.flip)
        scaled, is_random = self._draw_scale(height, width, rng)
        size = scaled if self.size is None else self._output()
        slack = scaled[0] - size[0], scaled[1] - size[1]
        if self.crop == "multi_scale":
            y, x = boxes.multi_scale_place(slack, rng)
        elif is_random:
            y, x = (int(rng.integers(spare + 1)) for spare in slack)
        else:
            y, x = boxes.centred_place(scaled, slack, view)
        return Crop(AxisCrop(scaled[0], y, size[0]), AxisCrop(scaled[1], x, size[1]), flipped)

    def _draw_scale(self, height: int, width: int, rng: np.random.Generator) -> tuple[_Pair, bool]:
        """Return the whole picture's scaled size, and whether the crop may lie anywhere in it."""
        if self.crop == "stretch":
            return self._output(), False
        if self.crop == "multi_scale":
            return self._scale_for(boxes.multi_scale_box(height, width, rng), height, width), False
        if self.crop == "random_resized":
            drawn = boxes.resized_box(height, width, self.crop_scale, self.crop_ratio, rng)
            box = drawn or boxes.largest_box(height, width, self.crop_ratio)
            return self._scale_for(box, height, width), drawn is not None
        side = self.short_side
        if isinstance(side, Sequence):
            side = int(rng.integers(side[0], side[1], endpoint=True))
        return self._scaled(height, width, side), self.crop == "random"

    def _check_short_side(self) -> None:
        side = self.short_side
        if not isinstance(side, Sequence):
            checks.integer("short_side", side, minimum=1, optional=True)
            return
        valid = _is_range(side) and all(map(checks.is_integer, side))
        checks.require(
            valid, "short_side", side, "an integer, or (low, high) with 1 <= low <= high"
        )
        if self.size is None:
            template = "{short_side=} gives each row its own scale, so it needs a size to crop to, "
            raise ValueError(Message(template + "such as {size=224}.", short_side=side))
        if self.crop not in _AT_SHORT_SIDE:
            template = "{short_side=} has no use with {crop=}, which sets the scale itself. "
            template += "Use {crop='random'}, or leave {@short_side} out."
            raise ValueError(Message(template, short_side=side, crop=self.crop))

    def _too_small(self, cause: str, **facts: object) -> Message:
        template = cause + " Raise {@short_side} or leave it out."
        return Message(template, size=self.size, short_side=self.short_side, **facts)

    def _output(self) -> tuple[int, int]:
        size: Any = self.size
        height, width = size if isinstance(size, Sequence) else (size, size)
        return int(height), int(width)

    def _scaled(self, height: int, width: int, short_side: int | None) -> _Pair:
        """Scale to ``short_side``, or else to just cover ``size``. Halves round up."""
        if short_side is not None:
            new, old = int(short_side), min(height, width)
        elif self.size is not None:
            rows, columns = self._output()
            new, old = (rows, height) if rows / height >= columns / width else (columns, width)
        else:
            return height, width
        return (2 * height * new + old) // (2 * old), (2 * width * new + old) // (2 * old)

    def _scale_for(self, box: boxes.Box, height: int, width: int) -> tuple[int, int]:
        """Return the whole picture's size at the scale that makes ``box`` as large as ``size``."""
        rows, columns = self._output()
        scaled = round(height * rows / box[0]), round(width * columns / box[1])
        return max(rows, scaled[0]), max(columns, scaled[1])


def least_short_side(short_side: int | Sequence[int] | None) -> int | None:
    return short_side[0] if isinstance(short_side, Sequence) else short_side


def _is_range(value: Any) -> bool:
    return (
        isinstance(value, Sequence)
        and len(value) == 2
        and all(map(checks.is_number, value))
        and 0 < value[0] <= value[1]
    )
