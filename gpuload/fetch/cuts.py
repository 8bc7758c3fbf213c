"""Dividing the rows of one file into cuts, the units of decoding.

A long row is divided at keyframes, which bounds its memory and lets threads share it. Rows that
overlap are divided at the same keyframes, so that one decode serves them all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpuload._common import small_arrays
from gpuload.fetch.spans import spans_of
from gpuload.fetch.types import Cut, CutRules, RowPart, Span
from gpuload.index.keyframes import packets_of, starting_keyframes
from gpuload.index.types import Integers, VideoFile, VideoIndex

_CUT_PIXELS = 256 * 1920 * 1080
_CUT_PACKETS = 600
"""A cut ends at the first keyframe after it has this many pixels, or packets, to decode."""
_CUT_PICTURE_BYTES = 8 << 20


def sharing_groups(
    rows: Sequence[RowPart], index: VideoIndex, rules: CutRules
) -> list[list[RowPart]]:
    """Divide rows that overlap into the groups that can each share a decode."""
    if rules.sharing == "always" or len(rows) == 1:
        return [list(rows)]
    alike: dict[object, list[RowPart]] = {}
    for row in rows:
        key = row.crop.scale if rules.sharing == "at one scale" else row.cover or row
        alike.setdefault(key, []).append(row)
    return [group for own in alike.values() for group in overlapping(own, index)]


def overlapping(rows: Sequence[RowPart], index: VideoIndex) -> list[list[RowPart]]:
    """Group the rows whose packets overlap."""
    if len(rows) == 1:
        return [list(rows)]
    ends = packets_of(index, np.array([(row.slots[0], row.slots[-1]) for row in rows]))
    firsts, lasts = starting_keyframes(index, ends[:, 0]).tolist(), ends[:, 1].tolist()
    groups: list[list[RowPart]] = []
    reached = -1
    for number in sorted(range(len(rows)), key=firsts.__getitem__):
        if firsts[number] > reached:
            groups.append([])
        groups[-1].append(rows[number])
        reached = max(reached, firsts[number], lasts[number])
    return groups


def whole_cut(parts: list[RowPart], file: VideoFile, index: VideoIndex) -> Cut:
    """Return one cut for all of these parts, however long they are."""
    frames = parts[0].frames
    if len(parts) > 1:
        frames = small_arrays.unique(np.concatenate([part.frames for part in parts]))
    return Cut(file, parts, frames, spans_of(index, frames))


def divide(whole: Cut, index: VideoIndex, rules: CutRules) -> Iterator[Cut]:
    """Divide a cut of whole rows into those that are small enough, in the order of the file."""
    # Rows that are decoded together hold each frame once, however many slots show it.
    is_lone = len(whole.parts) == 1 and whole.parts[0].cover is None
    slots = whole.parts[0].slots if is_lone else whole.frames
    pixels = index.stream.height * index.stream.width
    most_packets = max(1, min(_CUT_PIXELS // pixels, _CUT_PACKETS))
    if index.pictures:  # They take many times the bytes of a video's packets.
        most_packets = max(1, min(most_packets, _CUT_PICTURE_BYTES // int(index.sizes[0])))
    firsts = [0]
    packets = sum(span.stop - span.first for span in whole.spans)
    if packets > most_packets or len(slots) > min(rules.preferred_slots, rules.most_slots):
        firsts = _first_slots(_packets_before(index, slots, whole.spans), most_packets, rules)
    if len(firsts) == 1:
        yield whole
        return
    for first, stop in pairwise([*firsts, len(slots)]):
        parts = []
        for row in whole.parts:
            if is_lone:  # Only a lone row can be divided between repeats of a frame.
                a, b = first, stop
            else:
                a, b = row.slots.searchsorted([slots[first], slots[stop - 1] + 1]).tolist()
            if a < b:
                parts.append(replace(row, first_slot=a, slots=row.slots[a:b]))
        yield whole_cut(parts, whole.file, index)


def _packets_before(index: VideoIndex, slots: Integers, spans: list[Span]) -> Integers:
    """Return, for each slot, how many of the spans' packets come before its frame's keyframe."""
    packets = packets_of(index, slots)
    stops = np.array([span.stop for span in spans])
    passed_over = stops - np.cumsum([span.stop - span.first for span in spans])
    own_span = small_arrays.searchsorted(stops, packets, "right")
    before: Integers = starting_keyframes(index, packets) - passed_over[own_span]
    return before


def _first_slots(packets_before: Integers, most_packets: int, rules: CutRules) -> list[int]:
    """Return where each cut begins. ``packets_before`` rises at each slot with a new keyframe."""
    firsts = [0]
    gop_starts = np.flatnonzero(np.diff(packets_before)) + 1
    for first, stop in pairwise([0, *gop_starts.tolist(), len(packets_before)]):
        has_enough_packets = packets_before[first] - packets_before[firsts[-1]] >= most_packets
        would_be_too_long = stop - firsts[-1] > min(rules.preferred_slots, rules.most_slots)
        if first and (has_enough_packets or would_be_too_long):
            firsts.append(first)
        firsts += range(firsts[-1] + rules.most_slots, stop, rules.most_slots)
    return firsts
