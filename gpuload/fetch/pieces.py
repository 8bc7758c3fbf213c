"""Splitting planned clips at keyframes into pieces, the units of decoding work.

Pieces bound the memory that one long clip takes while it is decoded, and let threads share it.
Clips that overlap are split at the same keyframes, so that their pieces can be decoded as one.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuload.clips import Clip
from gpuload.fetch.spans import Read, Spans, plan_reads, spans_of, starting_keyframes
from gpuload.index import Orientation, VideoFile, VideoIndex
from gpuload.index.types import Integers
from gpuload.plan import Crop, PlannedClip, Window

_PIECE_PIXELS = 256 * 1920 * 1080
_PIECE_PACKETS = 600
"""A piece ends at the first keyframe after it has this many pixels, or packets, to decode."""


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
class Stretch:
    """A part of a file. The pieces that have the same one can be decoded in one pass."""

    reads: Sequence[Read] = ()
    whole_pixels: int = 0
    """What there is to decode for the whole of its clips, in this stretch and their others."""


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
    stretch: Stretch = field(default_factory=Stretch)


def split(
    rows: Mapping[int, PlannedClip], file: VideoFile, index: VideoIndex, limits: StepLimits
) -> Iterator[Piece]:
    """Split rows of one file, which are given by their number in the batch."""
    for overlapping in _overlapping(rows, index):
        yield from _split_alike(overlapping, file, index, limits)


def _overlapping(
    rows: Mapping[int, PlannedClip], index: VideoIndex
) -> Iterator[dict[int, PlannedClip]]:
    """Group the rows whose packets, from their first keyframe on, overlap."""
    ends = index.frame_packets[np.array([row.frames[[0, -1]] for row in rows.values()])]
    firsts, lasts = starting_keyframes(index, ends[:, 0]).tolist(), ends[:, 1].tolist()
    group: dict[int, PlannedClip] = {}
    reach = -1
    for first, last, number in sorted(zip(firsts, lasts, rows, strict=True)):
        if group and first > reach:
            yield group
            group = {}
        group[number], reach = rows[number], max(reach, last)
    yield group


def _split_alike(
    rows: Mapping[int, PlannedClip], file: VideoFile, index: VideoIndex, limits: StepLimits
) -> Iterator[Piece]:
    steps = np.sort(np.concatenate([row.frames for row in rows.values()]))
    spans, pixels = spans_of(index, steps), index.stream.height * index.stream.width
    whole_pixels = pixels * int((spans.stops - spans.firsts).sum())
    starts = starting_keyframes(index, index.frame_packets[steps])
    packets_a_piece = max(1, min(_PIECE_PIXELS // pixels, _PIECE_PACKETS))
    edges = [*_first_steps(_work_before(starts, spans), packets_a_piece, limits), len(steps)]
    views = {n: _stored_view(row.crop, index.stream.orientation) for n, row in rows.items()}
    parts = [spans_of(index, steps[a:b]) for a, b in pairwise(edges)] if len(edges) > 2 else [spans]
    for (a, b), reads in zip(pairwise(edges), plan_reads(index, parts), strict=True):
        stretch = Stretch(reads, whole_pixels)
        for number, row in rows.items():
            # Only a row by itself can be split between two steps that show the same frame.
            shared = steps[a], steps[b - 1] + 1
            first, stop = row.frames.searchsorted(shared).tolist() if len(rows) > 1 else (a, b)
            if first < stop:
                frames, repeats = np.unique(row.frames[first:stop], return_inverse=True)
                yield Piece(number, first, row.clip, file, views[number], frames, repeats, stretch)


def _work_before(starts: Integers, spans: Spans) -> Integers:
    """For each step, how many packets are decoded before its keyframe, which is in ``starts``."""
    lengths = spans.stops - spans.firsts
    passed_over: Integers = spans.stops - lengths.cumsum()
    return starts - passed_over.repeat(np.diff(spans.edges))


def _first_steps(work: Integers, packets_a_piece: int, limits: StepLimits) -> list[int]:
    """Where each piece begins. ``work`` rises at each step that has a new keyframe."""
    firsts = [0]
    gops = np.flatnonzero(np.diff(work)) + 1
    for first, stop in pairwise([0, *gops.tolist(), len(work)]):
        far = work[first] - work[firsts[-1]] >= packets_a_piece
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
