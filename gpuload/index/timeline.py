"""Which packets give the frames that a player shows, in what order, and when."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuload._common.errors import BadVideoError
from gpuload.index.bitstream import MPEG4_PLACEHOLDER_BYTES
from gpuload.index.container import demux, open_video
from gpuload.index.decoders import new_decoder, numbered_packet
from gpuload.index.types import MISSING, SILENT, Integers, PacketTable, StreamInfo

_TRIAL_PACKETS = 32
_DEEPEST_REORDER = 16
_GUESSED_WITHIN_FRAMES = 2.5


class Clock(NamedTuple):
    """What the container says about time."""

    format: str
    tick_s: float
    frame_s: float
    first_pts: int | None
    """Of the first picture that the decoder gives."""


class Timeline(NamedTuple):
    """The fields of ``VideoIndex`` with the same names."""

    order: Integers
    frame_packets: Integers
    times_s: NDArray[np.float64]
    duration_s: float


def build_timeline(path: Path, info: StreamInfo, table: PacketTable, clock: Clock) -> Timeline:
    start = int(table.keyframe.argmax())  # Nothing before the first keyframe can be decoded.
    stamps = table.dts if clock.format == "avi" else table.pts  # AVI has no display times.
    timed = _fully_stamped(table, clock, stamps, start)
    by_stamps = timed and _timestamps_give_order(path, info, table, clock, stamps, start)
    if by_stamps:
        pictures = start + np.argsort(stamps[start:], kind="stable")
        shown = pictures[~table.discard[pictures]]
        if clock.format != "avi" and clock.first_pts is not None:
            # A file that starts in an open GOP has leading pictures that cannot be decoded.
            shown = shown[stamps[shown] >= min(clock.first_pts, stamps[start])]
    else:
        pictures = np.fromiter(_decoded_order(path, info, start, len(stamps)), np.int64)
        shown = pictures[~table.discard[pictures]]
    if not len(shown):
        raise BadVideoError("has no frames. Replace or remove the file.")

    if timed:
        ticks = np.sort(stamps[shown])
        times_s = (ticks - ticks[0]) * clock.tick_s
        last_s = max(table.last_duration, 0) * clock.tick_s or clock.frame_s
    else:
        times_s, last_s = _estimated_times(table, clock, shown), clock.frame_s
    if table.damage:
        last_s = float(np.median(np.diff(times_s))) if len(shown) > 1 else clock.frame_s
        reordered = bool(info.reorder_depth or (np.diff(shown) < 0).any())
        if by_stamps:
            sure = _unbroken(times_s, min(last_s, clock.frame_s)) if reordered else len(shown)
        else:
            sure = len(shown) - max(info.reorder_depth, reordered)
        shown, times_s = shown[: max(sure, 1)], times_s[: max(sure, 1)]
    order = np.full(len(table.sizes), SILENT, np.int32)
    order[pictures] = np.arange(len(pictures))
    return Timeline(order, shown.astype(np.int32), times_s, float(times_s[-1] + last_s))


def _fully_stamped(table: PacketTable, clock: Clock, stamps: Integers, start: int) -> bool:
    """Whether every picture has a timestamp of its own, on a clock that never starts again."""
    if clock.format == "mpeg":  # Program streams stamp few pictures, and FFmpeg guesses the rest.
        return False
    # Matroska stores no decoding times, and FFmpeg's guesses at them can go backwards.
    rising = table.pts[table.keyframe] if clock.format.startswith("matroska") else table.dts
    stamps = stamps[start:]
    return bool(
        (stamps != MISSING).all()
        and (np.diff(rising[rising != MISSING]) >= 0).all()
        and (len(stamps) == 1 or np.ptp(stamps))
    )


def _estimated_times(table: PacketTable, clock: Clock, shown: Integers) -> NDArray[np.float64]:
    """Count frames at the stated rate, unless the timestamps that there are say otherwise."""
    counted_s = np.arange(len(shown), dtype=np.float64) * clock.frame_s
    stamped = table.pts[shown] != MISSING
    for anchors in (stamped, stamped & table.keyframe[shown]):
        stamps_s = table.pts[shown[anchors]] * clock.tick_s
        if len(stamps_s) > 1 and (np.diff(stamps_s) > 0).all():
            drift_s = stamps_s - counted_s[anchors]
            if np.ptp(drift_s) > _GUESSED_WITHIN_FRAMES * clock.frame_s:
                counted_s += np.interp(counted_s, counted_s[anchors], drift_s - drift_s[0])
            break
    return counted_s


def _unbroken(times_s: NDArray[np.float64], step_s: float) -> int:
    """How many frames come before the first gap that a lost B picture may have left."""
    first = max(len(times_s) - 1 - _DEEPEST_REORDER, 0)
    gaps = np.flatnonzero(np.diff(times_s[first:]) > 1.5 * step_s)
    return first + int(gaps[0]) + 1 if len(gaps) else len(times_s)


def _timestamps_give_order(
    path: Path, info: StreamInfo, table: PacketTable, clock: Clock, stamps: Integers, start: int
) -> bool:
    """Whether each packet gives one picture, and sorting by timestamp gives their order."""
    stamps = stamps[start:]
    if (np.diff(np.sort(stamps)) == 0).any():
        return False
    if info.codec == "mpeg4" and table.sizes.min() <= MPEG4_PLACEHOLDER_BYTES:
        return False
    if clock.format == "avi" and info.reorder_depth:
        return False
    if info.interlaced or (info.reorder_depth and (np.diff(stamps) > 0).all()):
        # Packets may be single fields, or stamped in decoding order by a careless muxer.
        trial = list(_decoded_order(path, info, start, start + len(stamps[:_TRIAL_PACKETS])))
        return np.array_equal(trial, start + np.argsort(stamps[:_TRIAL_PACKETS]))
    return True


def _decoded_order(path: Path, info: StreamInfo, start: int, stop: int) -> Iterator[int]:
    """Decode packets ``[start, stop)``, and yield the packet number of each picture."""
    decoder = new_decoder(info)
    decoder.options = {"skip_loop_filter": "all"}  # Only the order matters here, not damage.
    with open_video(path) as (container, stream):
        for number, packet in islice(enumerate(demux(container, stream)), start, stop):
            for frame in decoder.decode(
                numbered_packet(bytes(packet), number, keyframe=packet.is_keyframe)
            ):
                yield _number_of(frame.pts)
    for frame in decoder.decode(None):
        yield _number_of(frame.pts)


def _number_of(pts: int | None) -> int:
    if pts is None:
        raise BadVideoError("its pictures cannot be matched to packets. Re-encode it as H.264.")
    return pts
