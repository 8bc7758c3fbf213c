"""Splitting a planned clip at keyframes into pieces, the units of decoding work.

Pieces bound the memory that one long clip takes while it is decoded, and let threads share it.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuload.clips import Clip
from gpuload.cut.runs import starting_keyframes
from gpuload.index import Orientation, VideoFile, VideoIndex
from gpuload.index.types import Integers
from gpuload.plan import Crop, PlannedClip, Window

_PIECE_PIXELS = 256 * 1920 * 1080
"""A piece ends at the first keyframe after it has spanned this many pixels of the source."""


class StepLimits(NamedTuple):
    """How many steps a backend wants in one piece."""

    preferred: int = sys.maxsize
    """More are split off at a keyframe."""
    most: int = sys.maxsize
    """More are split off anywhere, although their GOP is then decoded again."""


class View(NamedTuple):
    """A crop on the picture as stored: take the windows, then flip, then transpose."""

    y: Window
    x: Window
    flip_y: bool
    flip_x: bool
    transpose: bool


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    """Steps ``[first_step, first_step + len(repeats))`` of one row of a batch."""

    row: int
    first_step: int
    clip: Clip
    file: VideoFile
    view: View
    frames: Integers
    """Frame numbers, each once, ascending."""
    repeats: Integers
    """For each step, the position in ``frames`` of the frame that it shows."""

    @property
    def source_pixels(self) -> int:
        """The pixels of the wanted frames before cropping and scaling."""
        return len(self.frames) * self.file.stream.height * self.file.stream.width


def split(
    planned: PlannedClip, file: VideoFile, index: VideoIndex, row: int, limits: StepLimits
) -> Iterator[Piece]:
    view = _stored_view(planned.crop, index.stream.orientation)
    starts = starting_keyframes(index, index.frame_packets[planned.frames])
    packets_a_piece = max(1, _PIECE_PIXELS // (index.stream.height * index.stream.width))
    for first, stop in pairwise([*_first_steps(starts, packets_a_piece, limits), len(starts)]):
        frames, repeats = np.unique(planned.frames[first:stop], return_inverse=True)
        yield Piece(row, first, planned.clip, file, view, frames, repeats)


def _first_steps(starts: Integers, packets_a_piece: int, limits: StepLimits) -> list[int]:
    """Where each piece begins. ``starts`` has each step's keyframe."""
    firsts = [0]
    gops = np.flatnonzero(np.diff(starts)) + 1
    for first, stop in pairwise([0, *gops.tolist(), len(starts)]):
        far = starts[first] - starts[firsts[-1]] >= packets_a_piece
        if first and (far or stop - firsts[-1] > min(limits)):
            firsts.append(first)
        firsts += range(firsts[-1] + limits.most, stop, limits.most)
    return firsts


def _stored_view(crop: Crop, orientation: Orientation) -> View:
    y = crop.y.mirrored() if orientation.flip_y else crop.y
    x = crop.x.mirrored() if orientation.flip_x else crop.x
    flip_y, flip_x = orientation.flip_y, orientation.flip_x != crop.flipped
    if orientation.transpose:
        return View(x, y, flip_x, flip_y, transpose=True)
    return View(y, x, flip_y, flip_x, transpose=False)
