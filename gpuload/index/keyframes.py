"""Choosing the packets at which decoding may start."""

from typing import NamedTuple

import numpy as np

from gpuload._common import small_arrays
from gpuload.index.bitstream import Entry
from gpuload.index.types import SILENT, Integers, VideoIndex

LONG_GOP_PACKETS = 300
"""This is more than encoders allow by default, so the container may have left out some flags."""


class Keyframes(NamedTuple):
    numbers: Integers
    closed_gops: bool
    has_unflagged: bool


def choose_keyframes(flagged: Integers, entries: dict[int, Entry], order: Integers) -> Keyframes:
    """``entries`` says what some packets really are. The first flagged one is the last resort."""
    start = int(flagged[0])
    entries = {number: entry for number, entry in entries.items() if start <= number < len(order)}
    kinds = {entries[number] for number in entries.keys() & flagged.tolist()}
    # Intra refresh flags pictures that are not whole, and a file with no index flags them all.
    false = [number for number, entry in entries.items() if entry is Entry.NONE]
    clean = [number for number, entry in entries.items() if entry is Entry.CLEAN]
    is_sure = np.zeros(len(order), bool)
    is_sure[flagged] = is_sure[clean] = True
    is_sure[false] = False
    is_sure &= order != SILENT
    is_sure[start] = True
    sure = np.flatnonzero(is_sure)
    earliest = np.minimum.reduceat(np.where(order == SILENT, len(order), order), sure)
    has_leading_pictures = bool((earliest < order[sure]).any())

    # A change of scene gives many a file an odd I picture. These matter only in a long GOP.
    true = (number for number, entry in entries.items() if entry is not Entry.NONE)
    others = np.array([number for number in true if not is_sure[number]], np.int64)
    others = others[in_long_gops(others, sure, len(order)) & (order[others] != SILENT)]
    closed_gops = kinds == {Entry.CLEAN} and not has_leading_pictures
    is_sure[others] = True
    return Keyframes(np.flatnonzero(is_sure), closed_gops, has_unflagged=bool(len(others)))


def starting_keyframes(index: VideoIndex, packets: Integers) -> Integers:
    """Return, for each packet, the flagged keyframe that decoding must start from."""
    nth = small_arrays.searchsorted(index.keyframes, packets, "right") - 1
    # A picture stored after a keyframe but shown before it may refer to the GOP before.
    nth -= index.order[packets] < index.order[index.keyframes[nth]]
    return index.keyframes[np.maximum(nth, 0)]


def keyframes_between(index: VideoIndex, first: int, stop: int) -> Integers:
    """Return the flagged keyframes among packets ``[first, stop)``."""
    keyframes, count_below = index.keyframes, small_arrays.count_below
    return keyframes[count_below(keyframes, first) : count_below(keyframes, stop)]


def packets_of(index: VideoIndex, frames: Integers) -> Integers:
    """Return the frames' packets, in the one type that NumPy indexes by with the GIL held."""
    return index.frame_packets[frames].astype(np.intp)


def in_long_gops(packets: Integers, keyframes: Integers, count: int) -> np.ndarray:
    """Return which of these packets lie in a long GOP, of a stream of ``count`` packets."""
    lengths = np.diff(keyframes, append=count)
    is_long: np.ndarray = lengths[keyframes.searchsorted(packets, "right") - 1] > LONG_GOP_PACKETS
    return is_long
