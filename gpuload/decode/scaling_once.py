"""Scaling a picture once for all the parts of a cut that are taken from the same pixels."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np

from gpuload.fetch.types import RowPart

_Share = tuple[RowPart, int, slice | list[int], slice, slice]
"""A part, the number of the first of its frames here, and its pictures, rows and columns."""


class ScaledTogether:
    """Parts that have the same cover, or the same crop."""

    def __init__(self, parts: Sequence[RowPart]) -> None:
        first = parts[0]
        self.is_lone = len(parts) == 1 and first.cover is None
        self.whole = first
        """What to crop and scale. It is flipped only for a lone part, or a clip's chunks."""
        if not self.is_lone:
            frames = np.unique(np.concatenate([part.frames for part in parts]))
            self.whole = RowPart(first.row, 0, frames, first.scaled)
            self._places = {part: frames.searchsorted(part.frames).tolist() for part in parts}

    @classmethod
    def among(cls, parts: Sequence[RowPart]) -> list["ScaledTogether"]:
        alike: dict[object, list[RowPart]] = {}
        for part in parts:
            alike.setdefault(part.scaled, []).append(part)
        return list(map(cls, alike.values()))

    def shares(self, first: int, count: int) -> Iterator[_Share]:
        """Say what each part takes from ``count`` of the whole's pictures, from ``first`` on."""
        top, left = self.whole.crop.y.start, self.whole.crop.x.start
        for part, places in self._places.items():
            start, stop = bisect_left(places, first), bisect_left(places, first + count)
            if own := [place - first for place in places[start:stop]]:
                (y, x, *_), is_run = part.crop, own[-1] - own[0] < len(own)
                pictures = slice(own[0], own[-1] + 1) if is_run else own
                rows, columns = (
                    slice(y.start - top, y.stop - top),
                    slice(x.start - left, x.stop - left),
                )
                yield part, start, pictures, rows, columns
