"""Checking, on the packets themselves, that decoding can start where the index says it may."""

from gpuload._common import small_arrays
from gpuload.fetch.held import HeldPackets
from gpuload.fetch.spans import MOST_HELD_BYTES
from gpuload.fetch.types import Span
from gpuload.index.bitstream import Entry, read_picture
from gpuload.index.preambles import preamble_at
from gpuload.index.references import needs_nothing_earlier
from gpuload.index.types import DEEPEST_REORDER, VideoIndex
from gpuload.sources.locations import Url


def from_true_entries(
    spans: list[Span], entry: Entry, index: VideoIndex, packets: HeldPackets
) -> list[Span]:
    """Start each span further back for as long as its keyframe is less than an ``entry``.

    If that reaches into the span before, the two become one, so that no packet is decoded twice.
    """
    mended: list[Span] = []
    for first, stop, wanted in spans:
        steps = 0
        while first > index.keyframes[0]:
            # A picture that is shown before its keyframe may refer to the GOP before.
            if index.order[first] <= wanted[0] and can_start(first, stop, entry, index, packets):
                break
            nth, steps = small_arrays.count_below(index.keyframes, first) - 1, steps + 1
            if isinstance(index.path, Url) and steps.bit_count() == 1:
                _fetch_back(int(index.keyframes[max(nth - steps + 1, 0)]), first, index, packets)
            first = int(index.keyframes[nth])
            if mended and first < mended[-1].stop:
                previous = mended.pop()
                first, wanted = previous.first, previous.wanted + wanted
        mended.append(Span(first, stop, wanted))
    return mended


def _fetch_back(first: int, stop: int, index: VideoIndex, packets: HeldPackets) -> None:
    """A search would make a request for each packet, so it gets twice as many GOPs each time."""
    if packets.size + index.sizes[first:stop].sum() <= MOST_HELD_BYTES:
        packets.hold(first, stop)


def can_start(first: int, stop: int, entry: Entry, index: VideoIndex, packets: HeldPackets) -> bool:
    """Whether packets ``[first, stop)`` need none before them, for a backend with this entry."""
    picture = read_picture(index.stream, packets.look_at(first))
    if index.assumes_own_headers and not picture.may_set_up:
        return False
    found = picture.entry
    if (found, entry, index.stream.codec) != (Entry.INTRA, Entry.OPEN, "h264"):
        return found >= entry
    if index.order[max(first - DEEPEST_REORDER, 0) : first + 1].max() > index.order[first]:
        return False
    pictures = ((int(index.order[n]), packets.look_at(n)) for n in range(first, stop))
    return needs_nothing_earlier(index.stream, preamble_at(index.preambles, first), pictures)
