"""decord: decodes the cut, as an in-memory MP4, on the CPU."""

import io
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gpuload.backends.base import HostBackend
from gpuload.cut import Piece, mp4
from gpuload.errors import BackendError, BadVideoError, raise_if_out_of_memory
from gpuload.index import MAX_FRAME_PIXELS, VideoIndex

_NO_SUBSTITUTES = "0.000000001"
"""decord's ``fault_tol``. It reads 0 as "no limit", and this share as a limit of 0 frames."""

_PIXEL_FORMATS = (
    "yuv420p",
    "yuvj420p",
    "yuv422p",
    "yuvj422p",
    "yuv444p",
    "yuvj444p",
    "yuv420p10le",
)


class DecordBackend(HostBackend):
    name = "decord"

    def __init__(self) -> None:
        try:
            import decord
        except (ImportError, OSError, RuntimeError) as error:
            raise BackendError(
                f"decord cannot be imported ({error}; `pip install decord` has wheels "
                "for x86-64 Linux and Windows only)"
            ) from error
        self._decord = decord

    def refusal(self, index: VideoIndex, scaled_pixels: int) -> str | None:
        if reason := mp4.refusal(index):
            return reason
        if index.stream.pixel_format not in _PIXEL_FORMATS:
            return f"the pixel format is {index.stream.pixel_format}"
        return None

    def pictures(self, piece: Piece) -> Iterator[NDArray[np.uint8]]:
        y, x = piece.view.y, piece.view.x
        if y.scaled * x.scaled > MAX_FRAME_PIXELS:
            raise BadVideoError(
                f"decord would scale it to {x.scaled} x {y.scaled} before cropping. "
                "Use backend='auto'."
            )
        movie = mp4.cut_as_mp4(piece.file.index(), piece.frames)
        try:
            for picture in self._read(movie, y.scaled, x.scaled):
                yield picture[y.start : y.stop, x.start : x.stop]
        except (RuntimeError, self._decord.DECORDError, self._decord.DECORDLimitReachedError) as e:
            raise_if_out_of_memory(e)
            raise BadVideoError("a frame could not be decoded by decord. Replace the file.") from e

    def _read(self, movie: mp4.Mp4, height: int, width: int) -> Iterator[NDArray[np.uint8]]:
        reader = self._decord.VideoReader(
            io.BytesIO(movie.data),
            width=width,
            height=height,
            num_threads=1,
            fault_tol=_NO_SUBSTITUTES,
        )
        try:
            if len(reader) != len(movie.packets):
                raise RuntimeError(f"decord counts {len(reader)} of {len(movie.packets)} frames")
            # decord numbers frames by counting them, so a lost one shows only as a missing last
            # frame. It reports that only if it has returned a frame before, so read both ends.
            wanted, position = set(movie.wanted), 0
            for number in sorted(wanted | {0, len(movie.packets) - 1}):
                if number > position:
                    reader.skip_frames(number - position)
                with self._decord.bridge.use_torch():
                    picture = reader.next()
                position = number + 1
                if number in wanted:
                    # At some small widths, decord takes each row's padding for more channels.
                    rows = picture.numpy().reshape(height, -1)
                    yield rows[:, : 3 * width].reshape(height, width, 3)
        finally:
            del reader  # A traceback would keep it, and its decoding thread, alive.
