"""PyAV: decodes every file that can be indexed, and checks each picture against its packet."""

from collections.abc import Collection, Iterator
from itertools import chain, islice

import av

from gpuload._common.errors import BadVideoError, naming_picture
from gpuload.decode.base import HostBackend, HostPlanes
from gpuload.decode.planes import converting_bytes, planes_of
from gpuload.decode.scaler import Scaler
from gpuload.decode.scaling_once import ScaledTogether
from gpuload.fetch.types import CutRules, DecodeTask, PacketRun, RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.decoders import new_decoder, numbered_packet
from gpuload.index.types import PictureNames, StreamInfo

_BURST_PIXELS = 1 << 21
"""So many pixels of wanted frames are decoded before any is passed on."""


class PyAVBackend(HostBackend[av.VideoFrame]):
    name = "pyav"

    def __init__(self, *, gives_planes: bool = False) -> None:
        self.gives_planes = gives_planes

    def cut_rules(self, stream: StreamInfo, scaled_pixels: int) -> CutRules:
        return CutRules(Entry.OPEN, sharing="always")

    def pictures(self, task: DecodeTask) -> Iterator[av.VideoFrame]:
        stream = task.cut.file.stream
        decoder = new_decoder(stream)
        for run in task.runs:
            if run.names:
                yield from _named_frames(decoded_frames(decoder, stream, run), run.order, run.names)
            else:
                frames = _wanted_frames(decoded_frames(decoder, stream, run), run)
                yield from _in_bursts(frames, stream)
            decoder.flush_buffers()

    def cropper(self, part: RowPart, stream: StreamInfo) -> Scaler:
        stacks = not self.gives_planes  # Frames that go as planes would overtake a stack.
        return Scaler(part.crop, len(part.frames), scales_to_planes=stream.numbered, stacks=stacks)

    def planes(
        self, picture: av.VideoFrame, group: ScaledTogether, number: int
    ) -> list[HostPlanes]:
        return planes_of(picture, group, number) if self.gives_planes else []

    def peak_bytes(
        self, streams: Collection[StreamInfo], rows: int, slots: int, scaled_pixels: int
    ) -> int:
        return converting_bytes(scaled_pixels) if self.gives_planes else 0


def _named_frames(
    frames: Iterator[av.VideoFrame], numbers: list[int], names: PictureNames
) -> Iterator[av.VideoFrame]:
    """Each of a folder's pictures gives its frame at once, or an error that must name it."""
    for number in numbers:
        with naming_picture(names.name(number)):
            frame = next(frames)
        yield frame


def _in_bursts(frames: Iterator[av.VideoFrame], stream: StreamInfo) -> Iterator[av.VideoFrame]:
    """Decoding evicts all other code from the CPU's caches, so that is run for several in a row."""
    count = max(_BURST_PIXELS // (stream.height * stream.width), 1)
    while burst := list(islice(frames, count)):
        yield from burst


def _wanted_frames(frames: Iterator[av.VideoFrame], run: PacketRun) -> Iterator[av.VideoFrame]:
    wanted = iter(run.wanted)
    due, previous = next(wanted, None), -1
    earliest = min(run.order[0], run.wanted[0])
    for frame in frames:
        if (picture := frame.pts) is None or picture < earliest:
            continue  # It is a leading picture, whose references were left out on purpose.
        if frame.is_corrupt:
            raise BadVideoError("a frame is damaged. Replace the file.")
        if picture <= previous:
            raise BadVideoError("its timestamps are not in display order. Re-encode it.")
        previous = picture
        if picture == due:
            yield frame
            due = next(wanted, None)
    if due is not None:
        raise BadVideoError("a frame could not be decoded. Replace the file.")


def decoded_frames(
    decoder: av.VideoCodecContext, stream: StreamInfo, run: PacketRun
) -> Iterator[av.VideoFrame]:
    for piece in run.pieces():
        # All are made first, as Python is several times slower once a decoder fills the caches.
        packets = [
            numbered_packet(stream, picture, data, picture in piece.keyframes)
            for data, picture in zip(piece.packets, piece.order, strict=True)
        ]
        yield from chain.from_iterable(map(decoder.decode, packets))
    yield from decoder.decode(None)
