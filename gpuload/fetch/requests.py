"""Planning the few large reads that fetch a file's cuts. Nothing is read here."""

from collections.abc import Iterator, Sequence

from gpuload.fetch.cuts import divide, sharing_groups, whole_cut
from gpuload.fetch.spans import MOST_HELD_BYTES, has_long_gop, pieces_of
from gpuload.fetch.types import Cut, CutRules, Request, RowPart, Span
from gpuload.index.bitstream import Entry
from gpuload.index.types import VideoFile, VideoIndex
from gpuload.sources.locations import Url

SEEK_WORTH_BYTES = 2 << 20
"""A gap of unwanted data is read through up to this size, which takes about one hard-disk seek."""
_SPARE_SHARE = 0.18
"""Remote bytes are paid for, so the smallest gaps are read through only while they add this."""


def plan_requests(
    rows: Sequence[RowPart], file: VideoFile, index: VideoIndex, rules: CutRules
) -> Iterator[Request]:
    """Plan the fetching of whole rows of one file."""
    for group in sharing_groups(rows, index, rules):
        cuts = list(divide(whole_cut(group, file, index), index, rules))
        yield from requests_for(cuts, index, rules.entry)


def requests_for(cuts: Sequence[Cut], index: VideoIndex, entry: Entry) -> list[Request]:
    """Give successive cuts one request for as long as they fit in one read."""
    bundles = [[cuts[0]]]
    for cut in cuts[1:]:
        if _held_bytes([*bundles[-1], cut], index) > MOST_HELD_BYTES:
            bundles.append([])
        bundles[-1].append(cut)
    packets = sum(span.stop - span.first for cut in cuts for span in cut.spans)
    whole_pixels = packets * index.stream.height * index.stream.width
    next_firsts = [bundle[0].spans[0].first for bundle in bundles[1:]]
    requests = []
    for bundle, next_first in zip(bundles, [*next_firsts, 0], strict=True):
        reads = _reads_for([span for cut in bundle for span in cut.spans], next_first, index)
        size = sum(_size(index, read.start, read.stop) for read in reads)
        if index.pictures:
            size = sum(int(index.sizes[cut.frames].sum()) for cut in bundle)
        requests.append(Request(bundle[0].file, entry, bundle, reads, whole_pixels, size))
    return requests


def _held_bytes(cuts: Sequence[Cut], index: VideoIndex) -> int:
    if not isinstance(index.path, Url):
        return _size(index, cuts[0].spans[0].first, cuts[-1].spans[-1].stop)
    return _needed_bytes([span for cut in cuts for span in cut.spans], index)


def _needed_bytes(spans: Sequence[Span], index: VideoIndex) -> int:
    stops = {span.first: span.stop for span in spans}  # Two cuts may start in one GOP.
    return sum(_size(index, first, stop) for first, stop in stops.items())


def _reads_for(spans: Sequence[Span], next_first: int, index: VideoIndex) -> list[range]:
    """``next_first`` is the packet at which the following request starts, or 0 if there is none."""
    if index.pictures:  # Each is a file, so nothing is gained by reading through a gap.
        return []
    reads: list[range] = []
    followers = [*(span.first for span in spans[1:]), next_first]
    read_through = _gaps_to_read(spans, followers, index)
    for span, following, is_near in zip(spans, followers, read_through, strict=True):
        if has_long_gop(index, span.first, span.stop):  # The rest is read as it is decoded.
            reads.append(pieces_of(index, span)[0])
            continue
        stop = max(span.stop, following) if is_near else span.stop
        if index.assumes_no_b_pictures:  # The next packet is checked too.
            stop = max(stop, min(span.stop + 1, len(index.sizes)))
        touches = bool(reads) and span.first <= reads[-1].stop
        if touches and _size(index, reads[-1].start, span.stop) <= MOST_HELD_BYTES:
            reads[-1] = range(reads[-1].start, max(reads[-1].stop, stop))
        else:
            reads.append(range(span.first, stop))
    return reads


def _gaps_to_read(spans: Sequence[Span], followers: list[int], index: VideoIndex) -> list[bool]:
    """Say for each span whether the gap after it is read with it, to save a seek or a request."""
    gaps = [_size(index, span.stop, first) for span, first in zip(spans, followers, strict=True)]
    if not isinstance(index.path, Url):
        return [gap <= SEEK_WORTH_BYTES for gap in gaps]
    spare = _SPARE_SHARE * _needed_bytes(spans, index)
    chosen = [False] * len(spans)
    for number in sorted(range(len(spans) - 1), key=gaps.__getitem__):
        spare -= gaps[number]
        chosen[number] = spare >= 0 and gaps[number] <= SEEK_WORTH_BYTES
    return chosen


def _size(index: VideoIndex, first: int, stop: int) -> int:
    return int(index.sizes[first:stop].sum())
