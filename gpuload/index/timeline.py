"""Which packets give the frames that a player shows, in what order, and when."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuload._common.errors import BadVideoError
from gpuload.index import times
from gpuload.index.bitstream import MPEG4_PLACEHOLDER_BYTES, PARSED_CODECS, Entry
from gpuload.index.opening import Opening
from gpuload.index.survey import Survey
from gpuload.index.trials import decoded_order
from gpuload.index.types import (
    DEEPEST_REORDER,
    MISSING,
    SILENT,
    Integers,
    NumberedPacket,
    PacketTable,
)

_TRIAL_PACKETS = 32
_NO_DISPLAY_TIMES = ("avi", "asf")


class Clock(NamedTuple):
    """What the container says about time."""

    format: str
    tick_s: float
    frame_s: float


class Evidence(NamedTuple):
    """All that is known of a stream, and a way to read it again."""

    opening: Opening
    table: PacketTable
    clock: Clock
    survey: Survey
    packets_before: Callable[[int], Iterator[NumberedPacket]]
    """Yields what a decoder takes, from the opening's start up to this packet."""

    @property
    def stamps(self) -> Integers:
        return self.table.dts if self.clock.format in _NO_DISPLAY_TIMES else self.table.pts


class Timeline(NamedTuple):
    """The first four are the fields of ``VideoIndex`` with the same names."""

    order: Integers
    frame_packets: Integers
    times_s: times.Seconds
    duration_s: float
    follows_stamps: bool
    """The timestamps gave the frames' order, and so no decoder had to."""


def build_timeline(evidence: Evidence) -> Timeline:
    opening, table, clock, survey, packets_before = evidence
    stamps = evidence.stamps
    pictures = np.setdiff1d(
        np.arange(opening.start, len(stamps)), survey.unshown, assume_unique=True
    )
    by_stamps = _fully_stamped(evidence, pictures) and _stamps_give_order(evidence, pictures)
    releasers: list[int] = []
    if by_stamps:
        pictures = pictures[np.argsort(stamps[pictures], kind="stable")]
        shown = pictures[stamps[pictures] >= _first_stamp(evidence)]
    else:
        decoded = list(decoded_order(opening.stream, packets_before(len(stamps))))
        shown = pictures = np.array([picture for picture, _ in decoded], np.int64)
        releasers = [releaser for _, releaser in decoded if releaser is not None]
    shown = shown[~table.discard[shown]]
    if not len(shown):
        raise BadVideoError("has no frames. Replace or remove the file.")

    last_s = max(table.last_duration, 0) * clock.tick_s or clock.frame_s
    if not _fully_stamped(evidence, shown):
        may_slip, last_s = clock.format == "mpeg", clock.frame_s
        times_s = times.between_stamps(table, shown, clock.tick_s, last_s, may_slip=may_slip)
    elif clock.format in _NO_DISPLAY_TIMES and not by_stamps:
        times_s = times.as_they_come_out(stamps[releasers], clock.tick_s, len(shown), last_s)
    else:
        ticks = np.sort(stamps[shown])
        times_s = (ticks - ticks[0]) * clock.tick_s
    if table.damage:
        last_s = float(np.median(np.diff(times_s))) if len(shown) > 1 else clock.frame_s
        reordered = bool(opening.stream.reorder_depth or (np.diff(shown) < 0).any())
        if by_stamps:
            sure = _unbroken(times_s, min(last_s, clock.frame_s)) if reordered else len(shown)
        else:
            sure = len(shown) - max(opening.stream.reorder_depth, reordered)
        shown, times_s = shown[: max(sure, 1)], times_s[: max(sure, 1)]
    order = np.full(len(table.sizes), SILENT, np.int32)
    order[pictures] = np.arange(len(pictures))
    return Timeline(order, shown.astype(np.int32), times_s, float(times_s[-1] + last_s), by_stamps)


def _fully_stamped(evidence: Evidence, pictures: Integers) -> bool:
    """Whether each of these has a timestamp of its own, on a clock that never starts again."""
    table, format_name, stamps = evidence.table, evidence.clock.format, evidence.stamps[pictures]
    if format_name == "mpeg":  # Program streams stamp few pictures, and FFmpeg guesses the rest.
        return False
    # Matroska stores no decoding times, and FFmpeg's guesses at them can go backwards.
    rising = table.pts[table.keyframe] if format_name.startswith("matroska") else table.dts
    return bool(
        (stamps != MISSING).all()
        and (np.diff(rising[rising != MISSING]) >= 0).all()
        and (len(stamps) <= 1 or np.ptp(stamps))
    )


def _first_stamp(evidence: Evidence) -> int:
    """A file that starts in an open GOP or an intra refresh has pictures that cannot be decoded."""
    opening = evidence.opening
    if evidence.clock.format in _NO_DISPLAY_TIMES or opening.first_pts is None:
        return MISSING
    if not _starts_at_entry(evidence):
        return opening.first_pts
    return min(opening.first_pts, int(evidence.stamps[opening.start]))


def _starts_at_entry(evidence: Evidence) -> bool:
    return evidence.survey.entries.get(evidence.opening.start, Entry.CLEAN) >= Entry.OPEN


def _unbroken(times_s: times.Seconds, step_s: float) -> int:
    """How many frames come before the first gap that a lost B picture may have left."""
    first = max(len(times_s) - 1 - DEEPEST_REORDER, 0)
    gaps = np.flatnonzero(np.diff(times_s[first:]) > 1.5 * step_s)
    return first + int(gaps[0]) + 1 if len(gaps) else len(times_s)


def _stamps_give_order(evidence: Evidence, pictures: Integers) -> bool:
    """Whether each of these packets gives one picture, and their timestamps give the order."""
    stream, stamps = evidence.opening.stream, evidence.stamps[pictures]
    if _needs_a_decoder(evidence) or _stamps_collide(evidence, stamps):
        return False

    # A careless muxer stamps pictures in decoding order. A trial clears only what it reaches.
    tried, doubted = pictures[:_TRIAL_PACKETS], _b_pictures_stamped_in_order(evidence, pictures)
    may_hide_b_pictures = stream.reorder_depth > 0 and _only_rise(stamps)
    if len(doubted) and doubted[0] > tried[-1]:
        return False
    if may_hide_b_pictures and stream.codec not in PARSED_CODECS:
        return False
    # The packets of interlaced video may be single fields.
    if len(doubted) or may_hide_b_pictures or stream.interlaced:
        trial = decoded_order(stream, evidence.packets_before(tried[-1] + 1))
        expected = tried[np.argsort(stamps[:_TRIAL_PACKETS])]
        return np.array_equal([picture for picture, _ in trial], expected)
    return True


def _needs_a_decoder(evidence: Evidence) -> bool:
    """Whether the file is of a kind whose timestamps cannot say which pictures come, and when."""
    stream = evidence.opening.stream
    if stream.codec == "mpeg4" and evidence.table.sizes.min() <= MPEG4_PLACEHOLDER_BYTES:
        return True
    is_plain = not stream.reorder_depth and _starts_at_entry(evidence)
    return evidence.clock.format in _NO_DISPLAY_TIMES and not is_plain


def _stamps_collide(evidence: Evidence, stamps: Integers) -> bool:
    """Where a join would make the clock go back, FFmpeg sets timestamps one tick apart."""
    steps, clock = np.diff(np.sort(stamps)), evidence.clock
    # In an MP4, which should not be read through, frames may truly be a millisecond apart.
    is_tick_tiny = clock.tick_s <= (1e-4 if clock.format.startswith("mov") else 1e-3)
    is_reordered = bool(evidence.survey.b_pictures) or not _only_rise(stamps)
    return bool((steps <= (1 if is_tick_tiny and is_reordered else 0)).any())


def _b_pictures_stamped_in_order(evidence: Evidence, pictures: Integers) -> Integers:
    """Return the B pictures that are said to be shown after all that is stored before them."""
    stamps = evidence.stamps[pictures]
    if evidence.opening.stream.codec == "hevc" and not _only_rise(stamps):
        return np.empty(0, np.int64)  # Its B pictures often stand in for P pictures.
    is_latest_so_far = stamps == np.maximum.accumulate(stamps)
    return np.intersect1d(pictures[is_latest_so_far], evidence.survey.b_pictures)


def _only_rise(stamps: Integers) -> bool:
    return bool((np.diff(stamps) > 0).all())
