"""decord: decodes the cut, as an in-memory MP4, on the CPU."""

import ctypes
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuload._common.errors import BackendError, BadVideoError, raise_if_out_of_memory
from gpuload._common.messages import Message
from gpuload.decode import decord_hevc, mp4
from gpuload.decode.base import Bands, HostBackend, HostFrames, HostPlanes
from gpuload.decode.decord_damage import watcher_for
from gpuload.decode.pyav import PyAVBackend
from gpuload.fetch.types import CutRules, DecodeTask, RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.summary import Traits
from gpuload.index.types import MAX_FRAME_PIXELS, StreamInfo

_NO_SUBSTITUTES = "0.000000001"
"""decord's ``fault_tol``. It reads 0 as "no limit", and this share as a limit of 0 frames."""

_PIXEL_FORMATS = ("yuv420p", "yuv422p", "yuv444p", "yuv420p10le")


class DecordBackend(HostBackend[NDArray[np.uint8]]):
    name = "decord"

    def __init__(self, *, views_differ_in_scale: bool = False) -> None:
        try:
            import decord
        except (ImportError, OSError, RuntimeError) as error:
            raise BackendError(
                f"decord cannot be imported ({error}; `pip install decord` has wheels "
                "for x86-64 Linux and Windows only)"
            ) from error
        self._decord = decord
        self._views_differ_in_scale = views_differ_in_scale
        self._watcher = watcher_for(decord.__version__)

    def __reduce__(self) -> tuple[object, ...]:
        """A decoding process imports decord for itself, and routes nothing."""
        return DecordBackend, ()

    def refusal(self, traits: Traits, scaled_pixels: int) -> str | None:
        if reason := mp4.refusal(traits):
            return reason
        if traits.stream.plain_pixel_format not in _PIXEL_FORMATS:
            return f"the pixel format is {traits.stream.pixel_format}"
        return None

    def drawback(self, traits: Traits) -> str | None:
        if self._views_differ_in_scale:
            return "its views differ in scale, and each would be decoded by itself"
        return mp4.drawback(traits)

    def cut_rules(self, stream: StreamInfo, scaled_pixels: int) -> CutRules:
        return CutRules(Entry.CLEAN, sharing="at one scale")  # decord scales before we can crop.

    def decode(self, tasks: Sequence[DecodeTask]) -> Generator[HostFrames | HostPlanes]:
        """decord queues every packet that it is given, so PyAV takes a GOP too long to hold."""
        is_too_long = any(run.rest for task in tasks for run in task.runs)
        return PyAVBackend().decode(tasks) if is_too_long else super().decode(tasks)

    def cropper(
        self, part: RowPart, stream: StreamInfo
    ) -> Callable[[NDArray[np.uint8]], Iterator[Bands]]:
        y, x = part.crop.y, part.crop.x

        def crop(picture: NDArray[np.uint8]) -> Iterator[Bands]:
            yield [picture[:, :, y.start : y.stop, x.start : x.stop]]

        return crop

    def pictures(self, task: DecodeTask) -> Iterator[NDArray[np.uint8]]:
        y, x, *_ = task.cut.parts[0].crop
        if y.scaled * x.scaled > MAX_FRAME_PIXELS:
            template = "decord would scale it to {x} x {y} before cropping. Use {backend='auto'}."
            raise BadVideoError(Message(template, x=x.scaled, y=y.scaled))
        stream, runs, is_suspect = task.cut.file.stream, task.runs, False
        if stream.codec == "hevc":
            is_suspect = decord_hevc.has_doubtful_header(stream, runs)
            runs = decord_hevc.without_sei(stream, runs)
        movie = mp4.wrap(stream, runs)
        try:
            is_suspect |= yield from self._read(movie, stream.codec, y.scaled, x.scaled)
        except (RuntimeError, self._decord.DECORDError, self._decord.DECORDLimitReachedError) as e:
            raise_if_out_of_memory(e)
            raise BadVideoError("a frame could not be decoded by decord. Replace the file.") from e
        if is_suspect:  # PyAV can tell a damaged picture from a harmless remark, and raises at one.
            deque(PyAVBackend().pictures(task), maxlen=0)

    def _read(
        self, movie: mp4.Mp4, codec: str, height: int, width: int
    ) -> Generator[NDArray[np.uint8], None, bool]:
        """Yield the wanted pictures, and return whether the decoder may have met damage."""
        reader = self._decord.VideoReader(
            SimpleNamespace(read=lambda: movie.data.data),  # BytesIO would make one more copy.
            width=width,
            height=height,
            num_threads=1,
            fault_tol=_NO_SUBSTITUTES,
        )
        try:
            suspicion = self._watcher and self._watcher.watch(reader, codec)
            if len(reader) != len(movie.packets):
                raise RuntimeError(f"decord counts {len(reader)} of {len(movie.packets)} frames")
            # decord numbers frames by counting them, so a lost one shows only as a missing last
            # frame. It reports that only if it has returned a frame before, so read both ends.
            next_frame = self._decord.video_reader._CAPI_VideoReaderNextFrame
            wanted, position = set(movie.wanted), 0
            for number in sorted(wanted | {0, len(movie.packets) - 1}):
                if number > position:
                    reader.skip_frames(number - position)
                # next() and DLPack would take twice as long with the GIL held.
                picture = _pixels(next_frame(reader._handle), height, width)
                position = number + 1
                if number in wanted:
                    yield picture
            return bool(suspicion and suspicion())
        finally:
            del reader  # A traceback would keep it, and its decoding thread, alive.


def _pixels(array: Any, height: int, width: int) -> NDArray[np.uint8]:
    """View one of decord's arrays as ``[1, 3, H, W]``."""
    tensor = array.handle.contents
    # At some small widths, decord takes each row's padding for more channels.
    rows, columns, channels = tensor.shape[:3] if tensor.ndim == 3 else (0, 0, 0)
    if (rows, columns) != (height, width) or channels < 3:
        raise RuntimeError("decord gave no picture")
    memory: Any = (ctypes.c_uint8 * (rows * columns * channels)).from_address(tensor.data)
    memory.owner = array  # The array frees the pixels when it goes.
    return np.ndarray((1, 3, height, width), np.uint8, memory, 0, (0, 1, columns * channels, 3))
