"""decord: decodes the cut, as an in-memory MP4, on the CPU."""

import ctypes
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuload._common.errors import BackendError, BadVideoError, raise_if_out_of_memory
from gpuload._common.messages import Message
from gpuload.decode import decord_hevc, mp4
from gpuload.decode.base import Bands, HostBackend, OnHost
from gpuload.decode.decord_damage import watcher_for
from gpuload.decode.decord_filters import filters_for
from gpuload.decode.decord_primer import primer_for
from gpuload.decode.decord_shortcuts import shortcuts_for
from gpuload.decode.pyav import PyAVBackend
from gpuload.fetch.types import CutRules, DecodeTask, PacketRun, RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.summary import Traits
from gpuload.index.types import MAX_FRAME_PIXELS, StreamInfo
from gpuload.plan.geometry import AxisCrop

_NO_SUBSTITUTES = "0.000000001"
"""decord's ``fault_tol``. It reads 0 as "no limit", and this share as a limit of 0 frames."""

_PIXEL_FORMATS = ("yuv420p", "yuv422p", "yuv444p", "yuv420p10le")

_LONGEST_SKIP = 120
"""A skip that ends more than 128 frames beyond the last one that was decoded never returns."""


class Picture(NamedTuple):
    """The part of a scaled picture from ``top`` and ``left`` on, as ``[1, 3, H, W]``."""

    pixels: NDArray[np.uint8]
    top: int
    left: int


class DecordBackend(HostBackend[Picture]):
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
        self._shortcuts = shortcuts_for(decord.__version__)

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

    def decode(self, tasks: Sequence[DecodeTask]) -> Generator[OnHost]:
        """decord queues every packet that it is given, so PyAV takes a GOP too long to hold."""
        is_too_long = any(run.rest for task in tasks for run in task.runs)
        return PyAVBackend().decode(tasks) if is_too_long else super().decode(tasks)

    def cropper(self, part: RowPart, stream: StreamInfo) -> Callable[[Picture], Iterator[Bands]]:
        y, x = part.crop.y, part.crop.x

        def crop(picture: Picture) -> Iterator[Bands]:
            top, left = y.start - picture.top, x.start - picture.left
            yield [picture.pixels[:, :, top : top + y.length, left : left + x.length]]

        return crop

    def pictures(self, task: DecodeTask) -> Iterator[Picture]:
        y, x, *_ = task.cut.parts[0].crop
        if y.scaled * x.scaled > MAX_FRAME_PIXELS:
            template = "decord would scale it to {x} x {y} before cropping. Use {backend='auto'}."
            raise BadVideoError(Message(template, x=x.scaled, y=y.scaled))
        stream, runs, is_suspect = task.cut.file.stream, task.runs, False
        if stream.codec == "hevc":
            is_suspect = decord_hevc.has_doubtful_header(stream, runs)
            runs = decord_hevc.without_sei(stream, runs)
        try:
            is_suspect |= yield from self._read(task, runs)
        except (RuntimeError, self._decord.DECORDError, self._decord.DECORDLimitReachedError) as e:
            raise_if_out_of_memory(e)
            raise BadVideoError("a frame could not be decoded by decord. Replace the file.") from e
        if is_suspect:  # PyAV can tell a damaged picture from a harmless remark, and raises at one.
            deque(PyAVBackend().pictures(task), maxlen=0)

    def _read(self, task: DecodeTask, runs: list[PacketRun]) -> Generator[Picture, None, bool]:
        """Yield the wanted pictures, and return whether the decoder may have met damage."""
        stream, shortcuts = task.cut.file.stream, self._shortcuts
        primer = primer_for(stream) if shortcuts else None
        movie = mp4.wrap(stream, [primer, *runs] if primer else runs)
        y, x = (AxisCrop(side, 0, side) for side in task.cut.parts[0].crop.scale)
        reader = self._decord.VideoReader(
            SimpleNamespace(read=lambda: movie.data.data),  # BytesIO would make one more copy.
            width=-1 if shortcuts else x.scaled,  # Filters that are replaced need not scale.
            height=-1 if shortcuts else y.scaled,
            num_threads=1,
            fault_tol=_NO_SUBSTITUTES,
        )
        try:
            suspicion = self._watcher and self._watcher.watch(reader, stream.codec)
            if len(reader) != (count := len(movie.packets)):
                raise RuntimeError(f"decord counts {len(reader)} of {count} frames")
            wanted, read = set(movie.wanted), _frames_to_read(movie)
            if shortcuts:
                source, chain, y, x = filters_for(task)
                shortcuts.set_filters(reader, source, chain)
                shortcuts.pass_over(reader, [n for n in range(count) if n not in read])
                shortcuts.report_losses_from_start(reader)
                if primer:  # Opening has measured the primer's depth, in place of the stream's.
                    shortcuts.set_reorder_depth(reader, stream.reorder_depth)
            else:
                read.add(0)  # It reports a loss only if it has returned a frame before.
            next_frame, position = self._decord.video_reader._CAPI_VideoReaderNextFrame, 0
            for number in sorted(read):
                if number > position:
                    reader.skip_frames(number - position)
                # next() and DLPack would take twice as long with the GIL held.
                pixels = _pixels(next_frame(reader._handle), y.length, x.length)
                position = number + 1
                if number in wanted:
                    yield Picture(pixels, y.start, x.start)
            return bool(suspicion and suspicion())
        finally:
            del reader  # A traceback would keep it, and its decoding thread, alive.


def _frames_to_read(movie: mp4.Mp4) -> set[int]:
    """decord numbers frames by counting them, so a lost one shows only as a missing last one."""
    stops = [*movie.wanted, len(movie.packets) - 1]
    gaps = pairwise([0, *stops])
    return set(stops).union(*(range(a + _LONGEST_SKIP, b, _LONGEST_SKIP) for a, b in gaps))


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
