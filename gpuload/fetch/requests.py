"""Planning the few large reads that fetch a file's cuts. Nothing is read here."""

from collections.abc import Iterator, Sequence

from gpuload.fetch.cuts import divide, sharing_groups, whole_cut
from gpuload.fetch.types import Cut, CutRules, Request, RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.types import VideoFile, VideoIndex

SEEK_WORTH_BYTES = 2 << 20
"""A gap of unwanted data is read through up to this size, which takes about one hard-disk seek."""
_MOST_READ_BYTES = 32 << 20
"""This bounds the packets in memory. A longer clip takes several reads, with no seek between."""


def plan_requests(
    rows: Sequence[RowPart], file: VideoFile, index: VideoIndex, rules: CutRules
) -> Iterator[Request]:
    """Plan the fetching of whole rows of one file."""
    for group in sharing_groups(rows, index, rules):
        cuts = list(divide(whole_cut(group, file, index), index, rules))
        yield from requests_for(cuts, index, rules.entry)


def requests_for(cuts: Sequence[Cut], index: VideoIndex, entry: Entry) -> list[Request]:
    """Give successive cuts one request, and their spans one read, for as long as they fit."""

    def size(first: int, stop: int) -> int:
        return int(index.sizes[first:stop].sum())

    packets = sum(span.stop - span.first for cut in cuts for span in cut.spans)
    whole_pixels = packets * index.stream.height * index.stream.width
    requests: list[Request] = []
    latest: list[range] = []  # These are the reads of the request that has had the latest span.
    for cut in cuts:
        if not requests or size(requests[-1].reads[0].start, cut.spans[-1].stop) > _MOST_READ_BYTES:
            requests.append(Request(cut.file, entry, [], [], whole_pixels))
        requests[-1].cuts.append(cut)
        reads = requests[-1].reads
        for first, stop, _ in cut.spans:
            is_near = bool(latest) and size(latest[-1].stop, first) <= SEEK_WORTH_BYTES
            if is_near and reads and size(reads[-1].start, stop) <= _MOST_READ_BYTES:
                reads[-1] = range(reads[-1].start, max(reads[-1].stop, stop))
                continue
            if is_near:  # The read before goes on up to this one, so that the disk need not seek.
                latest[-1] = range(latest[-1].start, max(latest[-1].stop, first))
            reads.append(range(first, stop))
            latest = reads
    return requests
