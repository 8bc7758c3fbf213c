"""Planning the few large reads that fetch a file's cuts. Nothing is read here."""

from collections.abc import Iterator, Sequence

from gpuload._common import small_arrays
from gpuload.fetch.cuts import divide, overlapping, sharing_groups, whole_cut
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
    """Plan the fetching of whole rows of one file.

    Rows that overlap share their reads, even if the backend must decode each by itself.
    """
    for together in overlapping(rows, index):
        wholes = [whole_cut(own, file, index) for own in sharing_groups(together, index, rules)]
        cuts = [cut for whole in wholes for cut in divide(whole, index, rules)]
        cuts.sort(key=lambda cut: cut.spans[0].first)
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
        reads = _reads_for(_spans(bundle), next_first, index)
        size = sum(_size(index, read.start, read.stop) for read in reads)
        if index.pictures:
            size = sum(int(index.sizes[cut.frames].sum()) for cut in bundle)
        requests.append(Request(bundle[0].file, entry, bundle, reads, whole_pixels, size))
    return requests


def _held_bytes(cuts: Sequence[Cut], index: VideoIndex) -> int:
    if not isinstance(index.path, Url):
        return _size(index, cuts[0].spans[0].first, max(c.spans[-1].stop for c in cuts))
    return _needed_bytes(_spans(cuts), index)


def _spans(cuts: Sequence[Cut]) -> list[Span]:
    return sorted((span for cut in cuts for span in cut.spans), key=lambda span: span[:2])


def _needed_bytes(spans: Sequence[Span], index: VideoIndex) -> int:
    needed = reached = 0
    for span in spans:  # Those of different cuts may overlap.
        needed += _size(index, max(span.first, reached), span.stop)
        reached = max(reached, span.stop)
    return needed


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
    return small_arrays.total(index.sizes[first:stop]) if first < stop else 0
