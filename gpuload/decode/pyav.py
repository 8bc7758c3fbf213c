"""PyAV: decodes every file that can be indexed, and checks each picture against its packet."""

from collections.abc import Iterator
from itertools import chain

import av

from gpuload._common.errors import BadVideoError
from gpuload.decode.base import HostBackend
from gpuload.decode.scaler import Scaler
from gpuload.fetch import Piece, Run, cut
from gpuload.index import VideoIndex
from gpuload.index.bitstream import Entry
from gpuload.index.container import new_decoder, numbered_packet
from gpuload.plan import PlannedClip


class PyAVBackend(HostBackend[av.VideoFrame]):
    name = "pyav"

    def refusal(self, index: VideoIndex, scaled_pixels: int) -> str | None:
        return None

    def sharing_key(self, row: PlannedClip) -> None:
        return None

    def pictures(self, piece: Piece) -> Iterator[av.VideoFrame]:
        decoder = new_decoder(piece.file.stream)
        for run in cut(piece.file.index(), piece.frames, Entry.OPEN, piece.stretch.reads):
            yield from _wanted_frames(decoder, run)
            decoder.flush_buffers()

    def cropper(self, piece: Piece) -> Scaler:
        return Scaler(piece.view, len(piece.frames))


def _wanted_frames(decoder: av.VideoCodecContext, run: Run) -> Iterator[av.VideoFrame]:
    wanted = iter(run.wanted)
    due, previous = next(wanted, None), -1
    earliest = min(run.order[0], run.wanted[0])
    for frame in decoded_frames(decoder, run):
        if (picture := frame.pts) is None or picture < earliest:
            continue  # A leading picture, whose references were left out on purpose.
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


def decoded_frames(decoder: av.VideoCodecContext, run: Run) -> Iterator[av.VideoFrame]:
    # Made all at once: Python is several times slower just after a decoder has filled the caches.
    packets = [
        numbered_packet(data, picture, keyframe=picture in run.keyframes)
        for data, picture in zip(run.packets, run.order, strict=True)
    ]
    return chain.from_iterable(map(decoder.decode, [*packets, None]))
