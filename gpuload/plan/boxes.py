"""The sizes and places of the boxes that each kind of crop takes."""

import math
from collections.abc import Sequence

import numpy as np

from gpuload.plan.views import View

Box = tuple[float, float]
"""A height and a width, in pixels of the upright source."""

_RESIZED_ATTEMPTS = 10

_SCALES = (1, 0.875, 0.75, 0.66)
_SCALE_PAIRS = [
    (down, across)
    for row, down in enumerate(_SCALES)
    for column, across in enumerate(_SCALES)
    if abs(row - column) <= 1
]
_QUARTERS = [(y, x) for y in range(5) for x in range(5) if y % 2 == x % 2]
"""These are the corners, the centre, the edges' middles, and the four places between them."""


def resized_box(
    height: int,
    width: int,
    areas: Sequence[float],
    ratios: Sequence[float],
    rng: np.random.Generator,
) -> Box | None:
    """Draw a box's area and shape until one fits in the picture, or give up."""
    (least, most), (tallest, widest) = areas, ratios
    for _ in range(_RESIZED_ATTEMPTS):
        area = height * width * rng.uniform(least, most)
        ratio = math.exp(rng.uniform(math.log(tallest), math.log(widest)))
        box = max(1.0, math.sqrt(area / ratio)), max(1.0, math.sqrt(area * ratio))
        if round(box[0]) <= height and round(box[1]) <= width:
            return box
    return None


def largest_box(height: int, width: int, ratios: Sequence[float]) -> Box:
    tallest, widest = ratios
    return min(height, width / tallest), min(width, height * widest)


def multi_scale_box(height: int, width: int, rng: np.random.Generator) -> Box:
    down, across = _SCALE_PAIRS[rng.integers(len(_SCALE_PAIRS))]
    return min(height, width) * down, min(height, width) * across


def multi_scale_place(slack: tuple[int, int], rng: np.random.Generator) -> tuple[int, int]:
    y, x = _QUARTERS[rng.integers(len(_QUARTERS))]
    return y * slack[0] // 4, x * slack[1] // 4


def centred_place(scaled: tuple[int, int], slack: tuple[int, int], view: View) -> tuple[int, int]:
    """Several crops are spread along the long side, or along the other if only that has room."""
    y, x = round(slack[0] / 2), round(slack[1] / 2)
    if view.out_of == 1:
        return y, x
    down, across = (view.number * spare // (view.out_of - 1) for spare in slack)
    is_tall = scaled[0] > scaled[1] if all(slack) else slack[0] > 0
    return (down, x) if is_tall else (y, across)
