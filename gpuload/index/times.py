"""When each frame is shown, in files whose timestamps do not simply say so."""

import numpy as np
from numpy.typing import NDArray

from gpuload.index.types import MISSING, SAME_TIME_S, Integers, PacketTable

Seconds = NDArray[np.float64]

_MOST_RESTARTS = 0.1
"""If a larger share of the timestamps go back, they are useless."""


def as_they_come_out(dts: Integers, tick_s: float, frames: int, frame_s: float) -> Seconds:
    """With only decoding times, a frame is shown at that of the packet which brings it out.

    ``dts`` has those, for all but the last frames, which the decoder holds back until the end.
    """
    if not len(dts):
        return np.arange(frames, dtype=np.float64) * frame_s
    times_s = (dts - dts[0]) * tick_s
    step_s = float(np.median(np.diff(times_s))) if len(dts) > 1 else frame_s
    return np.append(times_s, times_s[-1] + step_s * np.arange(1, frames - len(dts) + 1))


def between_stamps(
    table: PacketTable, shown: Integers, tick_s: float, frame_s: float, *, may_slip: bool
) -> Seconds:
    """Follow the timestamps that there are, and count frames at the stated rate between them.

    Where the clock starts again, counting goes on. ``may_slip`` says that a timestamp may have
    been given to a packet beside its own.
    """
    counted_s = np.arange(len(shown), dtype=np.float64) * frame_s
    stamps_s = np.where(table.pts == MISSING, np.nan, table.pts * tick_s)
    if may_slip:
        stamps_s[_slipped(table, shown, stamps_s, frame_s)] = np.nan
    anchors = np.flatnonzero(~np.isnan(stamps_s[shown]))
    intervals_s, frames = np.diff(stamps_s[shown[anchors]]), np.diff(anchors)
    goes_back = intervals_s <= 0
    if len(anchors) < 2 or goes_back.mean() > _MOST_RESTARTS:
        return counted_s
    intervals_s[goes_back] = frames[goes_back] * frame_s

    steps_s = np.full(len(shown), frame_s)
    own_steps_s = np.minimum(intervals_s / frames, frame_s)
    steps_s[anchors[0] + 1 : anchors[-1] + 1] = np.repeat(own_steps_s, frames)
    # Nothing tells where between two timestamps a pause was. A player shows it at the second.
    steps_s[anchors[1:]] += intervals_s - own_steps_s * frames
    times_s = np.cumsum(steps_s) - frame_s
    return times_s if np.abs(times_s - counted_s).max() > SAME_TIME_S else counted_s


def _slipped(table: PacketTable, shown: Integers, stamps_s: Seconds, frame_s: float) -> np.ndarray:
    """Return which packets' timestamps belong to a neighbour, or were guessed from one that does.

    In a program stream, only a packet with a position has a timestamp in the file. FFmpeg gives
    it to the wrong one if a picture starts at the very end of a pack.
    """
    counted_s = np.full(len(stamps_s) + 1, np.nan)
    counted_s[shown] = np.arange(len(shown)) * frame_s
    has_position = table.positions >= 0
    is_shared_with_next = np.diff(table.positions, append=-1) == 0
    slipped: np.ndarray = has_position & is_shared_with_next
    stated = np.flatnonzero(has_position & ~slipped & ~np.isnan(stamps_s + counted_s[:-1]))
    drifts_s, near_s = stamps_s[stated] - counted_s[stated], frame_s / 8
    settled_s = drifts_s[0] if len(stated) else 0.0
    for place, (packet, drift_s) in enumerate(zip(stated, drifts_s, strict=True)):
        if abs(drift_s - settled_s) < near_s:
            continue
        later_s = drifts_s[place + 1 : place + 4]
        if len(later_s):  # A true change moves most of the next timestamps at least as far.
            as_far = (later_s - drift_s) * np.sign(drift_s - settled_s) > -near_s
            is_true = as_far.mean() > 0.5
        else:
            as_neighbours_s = stamps_s[packet] - counted_s[[packet - 1, packet + 1]]
            is_true = not (np.abs(as_neighbours_s - settled_s) < near_s).any()
        if is_true:
            settled_s = drift_s
        else:
            slipped[stated[place - 1] + 1 : stated[place + 1] if len(later_s) else None] = True
    return slipped
