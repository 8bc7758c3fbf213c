"""Finding the views or chunks of a clip that can be cut out of one scaled picture."""

from collections.abc import Sequence
from dataclasses import replace

from gpuload.fetch.types import RowPart, Sharing
from gpuload.plan.geometry import AxisCrop


def with_covers(rows: Sequence[RowPart], views: int, sharing: Sharing) -> list[RowPart]:
    """Give a cover to those of a clip's ``views`` adjacent rows that gain by one.

    A cover may change the pixels very slightly. It depends on its own clip's rows alone, so a row
    is the same whichever clips are beside it, and if it has to be decoded by itself.
    """
    if views == 1:
        return list(rows)
    # Where only a cover lets rows share a decode, it pays even if they share no frame.
    is_needed = sharing == "under one cover"
    alike: dict[object, list[RowPart]] = {}
    for row in rows:
        frames = None if is_needed else row.frames.tobytes()
        alike.setdefault((row.row // views, row.crop.scale, frames), []).append(row)
    covered = []
    for group in alike.values():
        y, x = _around([row.crop.y for row in group]), _around([row.crop.x for row in group])
        cover = group[0].crop._replace(y=y, x=x, flip_y=False, flip_x=False)
        saves_scaling = cover.pixels < sum(row.crop.pixels for row in group)
        pays = len(group) > 1 and (is_needed or saves_scaling)
        covered += [replace(row, cover=cover) for row in group] if pays else group
    return covered


def with_own_covers(chunks: Sequence[RowPart], sharing: Sharing) -> list[RowPart]:
    """A clip's chunks have one crop, which serves as their cover where a backend needs one.

    It keeps its flip, as flipping after scaling may move a pixel by a level.
    """
    is_needed = sharing == "under one cover"
    return [replace(chunk, cover=chunk.crop) if is_needed else chunk for chunk in chunks]


def _around(crops: Sequence[AxisCrop]) -> AxisCrop:
    start = min(crop.start for crop in crops)
    return AxisCrop(crops[0].scaled, start, max(crop.stop for crop in crops) - start)
