"""Swapping a row's frames for ones nearby that are cheaper to decode, going by the index alone.

A GOP is decoded from its keyframe to the last picture that is wanted from it. So:

1. A frame goes on to the next keyframe if it can reach that, and would be dearer or further away
   in its own GOP.
2. Each GOP ends as early as its last frame allows, and the others move only to make room.
3. A B picture gives way to a picture that it needs, as it may then be left out.

What this chooses is part of the plan, so a saved state depends on its never changing.
"""

import numpy as np

from gpuload.index.keyframes import starting_keyframes
from gpuload.index.types import DEEPEST_REORDER, Integers, VideoIndex

_ROUNDING_S = 1e-9
_FRAMES_AT_ONCE = 1 << 14
"""This bounds the memory that a very long row takes."""


def cheaper_frames(frames: Integers, own: range, index: VideoIndex, tolerance_s: float) -> Integers:
    """``own`` is the clip's frames. The row's may repeat, and be in any order."""
    wanted, slots = np.unique(frames, return_inverse=True)
    earliest, latest = _reach(wanted, own, index, tolerance_s)
    if np.array_equal(earliest, latest):
        return frames
    own_keys, next_keys = _keyframes_around(wanted, index)
    packed = _pushed_on(np.maximum(earliest, own_keys))
    leaves_gap = packed > np.maximum(own_keys, np.append(0, packed[:-1] + 1))
    goes_on = (next_keys <= latest) & (leaves_gap | (next_keys - wanted < wanted - packed))
    # The B pictures of a new GOP may cost more than is saved, and then no frame goes on to one.
    for keys in (np.where(goes_on, next_keys, own_keys), own_keys):
        taken = _near_keyframes(wanted, keys, earliest, index)
        if np.array_equal(taken, wanted) or _costs_no_more(taken, wanted, index):
            return _without_b_pictures(taken, earliest, latest, index)[slots]
    return frames


def _reach(
    wanted: Integers, own: range, index: VideoIndex, tolerance_s: float
) -> tuple[Integers, Integers]:
    """Return the first and last frame that each may become, with room left for the others."""
    times_s, reach_s = index.times_s[wanted], float(tolerance_s) + _ROUNDING_S
    first = index.times_s.searchsorted(times_s - reach_s).clip(min=own.start)
    stop = index.times_s.searchsorted(times_s + reach_s, side="right").clip(max=own.stop)
    # The frame that is on screen as a clip starts may have begun before it, and may stay.
    return _pushed_on(np.minimum(first, wanted)), _pushed_back(np.maximum(stop - 1, wanted))


def _keyframes_around(frames: Integers, index: VideoIndex) -> tuple[Integers, Integers]:
    """Return each frame's keyframe and the next, as frames. The last GOP has its own twice."""
    packets = index.frame_packets[frames]
    own = starting_keyframes(index, packets)
    following = index.keyframes.take(index.keyframes.searchsorted(own) + 1, mode="clip")
    hidden = index.order[packets] - frames
    return np.minimum(index.order[own] - hidden, frames), index.order[following] - hidden


def _near_keyframes(
    wanted: Integers, keys: Integers, earliest: Integers, index: VideoIndex
) -> Integers:
    """Return the nearest frames to ``wanted`` that are from ``keys`` on, and end each GOP soon."""
    keys = np.maximum.accumulate(keys)
    packed = _pushed_on(np.maximum(earliest, keys))
    lasts = np.flatnonzero(np.diff(keys, append=keys[-1] + 1))
    _, ends = _references_around(packed[lasts], packed[lasts] + DEEPEST_REORDER, index)
    within = np.minimum(wanted, ends.repeat(np.diff(lasts, prepend=-1)))
    return _pushed_back(np.maximum(within, packed))


def _without_b_pictures(
    frames: Integers, earliest: Integers, latest: Integers, index: VideoIndex
) -> Integers:
    """Swap each for the reference after it, or else the one before, if in reach and free."""
    highest = np.minimum(latest, np.append(frames[1:] - 1, latest[-1]))
    frames = _references_around(frames, highest, index)[1]
    lowest = np.maximum(earliest, np.append(0, frames[:-1] + 1))
    before = _references_around(frames, frames + DEEPEST_REORDER, index)[0]
    return np.where(before >= lowest, before, frames)


def _references_around(
    frames: Integers, lasts: Integers, index: VideoIndex
) -> tuple[Integers, Integers]:
    """Return the pictures that each lies between, or the frame itself if it is not a B picture.

    The later one is that which is stored first, up to ``lasts``. The earlier is stored before that.
    """
    steps, before, after = np.arange(DEEPEST_REORDER + 1), frames.copy(), frames.copy()
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        some = slice(start, start + _FRAMES_AT_ONCE)
        own, packets = frames[some, None], index.frame_packets
        later = packets.take(np.minimum(own + steps, lasts[some, None]), mode="clip")
        is_older = packets.take(own - steps, mode="clip") <= later.min(axis=1, keepdims=True)
        before[some] -= is_older.argmax(axis=1)
        after[some] += later.argmin(axis=1)
    return before, after


def _costs_no_more(taken: Integers, wanted: Integers, index: VideoIndex) -> bool:
    """Whether that is so whichever B pictures can be left out, which the index does not tell."""
    taken, wanted = index.frame_packets[taken], index.frame_packets[wanted]
    new, old = _gone_through(taken, index), _gone_through(wanted, index)
    order = index.order[old]
    decoded = old[(order == np.maximum.accumulate(order)) | np.isin(old, wanted)]
    added = ~np.isin(new, old) | (np.isin(new, taken) & ~np.isin(new, decoded))
    return bool(added.sum() <= (~np.isin(decoded, new)).sum())


def _gone_through(packets: Integers, index: VideoIndex) -> Integers:
    """Return all the packets from each one's keyframe up to it, each once and ascending."""
    stops = np.sort(packets) + 1
    firsts = np.minimum.accumulate(starting_keyframes(index, stops - 1)[::-1])[::-1]
    counts = stops - np.maximum(firsts, np.append(0, stops[:-1]))
    numbers: Integers = np.arange(counts.sum()) + (stops - counts.cumsum()).repeat(counts)
    return numbers


def _pushed_on(frames: Integers) -> Integers:
    """Make each frame later than the one before it, by moving it on as little as will do."""
    places = np.arange(len(frames))
    return np.maximum.accumulate(frames - places) + places


def _pushed_back(frames: Integers) -> Integers:
    return -_pushed_on(-frames[::-1])[::-1]
