"""PyAV: decodes every file that can be indexed, and checks each picture against its packet."""

from collections.abc import Iterator

import av
import numpy as np
from numpy.typing import NDArray

from gpuload.backends.base import HostBackend
from gpuload.backends.scaler import Scaler
from gpuload.cut import Piece, Run, cut
from gpuload.errors import BadVideoError
from gpuload.index import VideoIndex
from gpuload.index.bitstream import Entry
from gpuload.index.container import new_decoder, numbered_packet


class PyAVBackend(HostBackend):
    name = "pyav"

    def refusal(self, index: VideoIndex, scaled_pixels: int) -> str | None:
        return None

    def pictures(self, piece: Piece) -> Iterator[NDArray[np.uint8]]:
        decoder = new_decoder(piece.file.stream)
        scale = Scaler(piece.view)
        for run in cut(piece.file.index(), piece.frames, Entry.OPEN):
            yield from map(scale, _wanted_frames(decoder, run))
            decoder.flush_buffers()


def _wanted_frames(decoder: av.VideoCodecContext, run: Run) -> Iterator[av.VideoFrame]:
    wanted = iter(run.wanted)
    due, previous = next(wanted, None), -1
    for frame in _frames(decoder, run):
        picture = -1 if frame.pts is None else frame.pts
        if picture < min(run.order[0], run.wanted[0]):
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


def _frames(decoder: av.VideoCodecContext, run: Run) -> Iterator[av.VideoFrame]:
    for data, picture in zip(run.packets, run.order, strict=True):
        yield from decoder.decode(numbered_packet(data, picture, keyframe=picture in run.keyframes))
    yield from decoder.decode(None)
