"""All of a file's packets, for a decoder that goes from its start to its end. None is checked."""

from collections.abc import Iterator

from gpuload.fetch.held import HeldPackets
from gpuload.fetch.readers import open_reader
from gpuload.fetch.spans import pieces_of
from gpuload.fetch.types import Span
from gpuload.index.preambles import preamble_at
from gpuload.index.types import NumberedPacket, VideoIndex


def all_packets(index: VideoIndex) -> Iterator[NumberedPacket]:
    keyframes = set(index.keyframes.tolist())
    whole = Span(int(index.keyframes[0]), len(index.sizes), wanted=[])
    with open_reader(index) as reader:
        for piece in pieces_of(index, whole):
            held = HeldPackets(reader, index.stream, stopping=None)
            for number, data in zip(piece, held.between(piece.start, piece.stop), strict=True):
                preamble = preamble_at(index.preambles, number) if number in keyframes else b""
                yield NumberedPacket(number, preamble + data, number in keyframes)
