"""Other libraries at their best, on the rows that gpuload planned. decord's is in the package."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.dlpack import from_dlpack

from gpuload._common.workers import Workers
from gpuload.measure.job import Job
from gpuload.measure.peer import Read, cropped, padded
from gpuload.plan.rows import Row
from gpuload.sources.locations import Location

DALI_READER, TORCHCODEC_ON_CUDA = "DALI's fn.readers.video", "torchcodec on CUDA"
_DALI_SEQUENCE = 16


class TorchcodecReader:
    """Keeps its decoder open while the file stays the same."""

    def __init__(
        self, job: Job, *, steps_inside: int, source: Callable[[Any], Any] = str, **options: Any
    ) -> None:
        """``steps_inside``: the decoder does nothing more, or resizes, or also crops the centre.

        ``source`` turns a clip's path into what the decoder is given.
        """
        self._source = source
        self._sizes = {path: index.stream.upright_size for path, index in job.indexes.items()}
        self._steps_inside, self._options = steps_inside, options
        self._latest: tuple[Location | None, Any] = None, None

    def __call__(self, row: Row) -> Tensor:
        from torchcodec.decoders import VideoDecoder
        from torchcodec.transforms import CenterCrop, Resize

        path, size = row.clip.path, (row.crop.y.scaled, row.crop.x.scaled)
        if self._latest[0] != path:
            steps = [size != self._sizes[path] and Resize(size), CenterCrop(row.extent[1:])]
            inside = list(filter(None, steps[: self._steps_inside])) or None
            options = self._options | {"num_ffmpeg_threads": 1, "transforms": inside}
            self._latest = path, VideoDecoder(self._source(path), **options)
        frames: Tensor = self._latest[1].get_frames_at(row.frames.tolist()).data
        return frames if self._steps_inside == 2 else cropped(_scaled(frames, size), row.crop)


class TorchcodecBoxReader:
    """For random resized crops: it cuts the box out first, and scales only that."""

    def __init__(self, job: Job, *, is_inside: bool, **options: Any) -> None:
        """``is_inside``: the decoder crops and resizes, or else torch does."""
        self._is_inside, self._options = is_inside, options

    def __call__(self, row: Row) -> Tensor:
        from torchcodec.decoders import VideoDecoder
        from torchcodec.transforms import Resize

        steps = [_fixed_crop()(row), Resize(row.extent[1:])] if self._is_inside else None
        options = self._options | {"num_ffmpeg_threads": 1, "transforms": steps}
        decoder = VideoDecoder(str(row.clip.path), **options)
        frames: Tensor = decoder.get_frames_at(row.frames.tolist()).data
        return frames if self._is_inside else resized_box(frames, row)


@cache
def _fixed_crop() -> Any:
    """Return torchcodec's ``RandomCrop``, made to take a row's box in place of drawing one."""
    from torchcodec.transforms import RandomCrop

    class FixedCrop(RandomCrop):  # type: ignore[misc]
        def __init__(self, row: Row) -> None:
            self._left, self._top, width, height = whole_pixel_box(row)
            super().__init__((height, width))

        def _make_transform_spec(self, input_dims: object) -> str:
            return f"crop, {self.size[0]}, {self.size[1]}, {self._left}, {self._top}"

    return FixedCrop


def read_box_with_decord(row: Row) -> Tensor:
    import decord

    reader = decord.VideoReader(str(row.clip.path), num_threads=1)
    with decord.bridge.use_torch():
        return resized_box(reader.get_batch(row.frames).permute(0, 3, 1, 2), row)


def has_random_boxes(job: Job) -> bool:
    return job.options.get("crop") == "random_resized"


def whole_pixel_box(row: Row) -> tuple[int, int, int, int]:
    """Return the left, top, width and height of a row's box, rounded, as the peers need it."""
    left, top, right, bottom = (round(edge) for edge in row.box)
    return left, top, right - left, bottom - top


def resized_box(frames: Tensor, row: Row) -> Tensor:
    left, top, width, height = whole_pixel_box(row)
    return _scaled(frames[:, :, top : top + height, left : left + width], row.extent[1:])


def _scaled(frames: Tensor, size: tuple[int, int]) -> Tensor:
    resize = partial(functional.interpolate, size=size, mode="bilinear", antialias=True)
    if frames.shape[2:] == size:
        return frames
    if frames.is_cpu:
        scaled: Tensor = resize(frames)
        return scaled
    # A GPU scales only floats. A few frames at a time, at 16 bits, move the fewest bytes.
    return torch.cat([resize(few.half()).round_().to(torch.uint8) for few in frames.split(8)])


class OnOwnStream:
    """Keeps a reader's work off the default stream, where all the readers would take turns."""

    def __init__(self, make_reader: Callable[[Job], Read], job: Job) -> None:
        self._read, self._stream = make_reader(job), torch.cuda.Stream()

    def __call__(self, row: Row) -> Tensor:
        with torch.cuda.stream(self._stream):
            frames = self._read(row)
        self._stream.synchronize()
        frames.record_stream(torch.cuda.default_stream())
        return frames


class SpdlReader:
    """Keeps its demuxer open while the file stays the same. Only wanted frames are converted."""

    def __init__(self, job: Job, *, box_first: bool = False) -> None:
        self._indexes, self._box_first = job.indexes, box_first
        self._latest: tuple[Location | None, Any] = None, None

    def __call__(self, row: Row) -> Tensor:
        import spdl.io as io

        index, description = self._indexes[row.clip.path], self._filters(row)
        if self._latest[0] != row.clip.path:
            self._latest = row.clip.path, io.Demuxer(str(row.clip.path))
        frames, repeats = np.unique(row.frames, return_inverse=True)
        half_s = index.duration_s / len(index.times_s) / 2
        first_s, last_s = index.times_s[frames[[0, -1]]].tolist()
        packets = self._latest[1].demux_video(window=(max(first_s - half_s, 0.0), last_s + half_s))
        if len(frames) == len(packets.get_timestamps(raw=True)):
            images = io.decode_packets(packets, filter_desc=description)
        else:
            numbers = (frames - frames[0]).tolist()
            images = io.sample_decode_video(packets, numbers, filter_desc=description)
        video: Tensor = io.to_torch(io.convert_frames(images)).permute(0, 3, 1, 2)
        return video if len(frames) == len(repeats) else video[repeats]

    def _filters(self, row: Row) -> str:
        y, x = row.crop.y, row.crop.x
        if self._box_first:
            left, top, width, height = whole_pixel_box(row)
            return (
                f"crop={width}:{height}:{left}:{top}:exact=1,"
                f"scale={x.length}:{y.length}:flags=bilinear,format=rgb24"
            )
        return (
            f"scale={x.scaled}:{y.scaled}:flags=bilinear,format=rgb24,"
            f"crop={x.length}:{y.length}:{x.start}:{y.start}"
        )


class InThreads:
    """For SPDL, which is meant to run so, and for CUDA, which does not survive a fork.

    Making one opens the first file once for each thread.
    """

    def __init__(self, make_reader: Callable[[Job], Read], job: Job) -> None:
        self._job = job
        self._idle: SimpleQueue[Read] = SimpleQueue()
        for _ in range(job.options["num_workers"]):
            read = make_reader(job)
            read(replace(job.rows[0], frames=job.rows[0].frames[:1]))
            self._idle.put(read)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        size = self._job.options["batch_size"]
        with Workers(self._job.options["num_workers"]) as workers:
            waits = workers.run_ahead(self._read, self._job.rows, 3 * size)
            yield from padded((wait() for wait in waits), size)

    def _read(self, row: Row) -> Tensor:
        read = self._idle.get()
        try:
            return read(row)
        finally:
            self._idle.put(read)


class DaliReader:
    """DALI's own reader. It steps by a whole number of frames, so its frames are only near ours.

    One keeps one engine busy, so several take the clips in turn. Unverified on a GPU.
    """

    def __init__(self, job: Job, *, readers: int) -> None:
        if has_random_boxes(job):
            raise ValueError("this benchmark's graph for it has no random resized crop")
        self._job = job
        shares = [job.rows[first::readers] for first in range(min(readers, len(job.rows)))]
        self._readers = [_OneDaliReader(replace(job, rows=rows)) for rows in shares]

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        clips = [reader.clips() for reader in self._readers]
        in_turn = (next(clips[number % len(clips)]) for number in range(len(self._job.rows)))
        return padded(in_turn, self._job.options["batch_size"])


class _OneDaliReader:
    """It works ahead in threads of its own. Its sequences have one length, so a clip is several."""

    def __init__(self, job: Job) -> None:
        self._job = job
        stride = max(1, int(np.concatenate([np.diff(row.frames) for row in job.rows]).mean()))
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as listing:
            for number, row in enumerate(job.rows):
                first, count = int(row.frames[0]), len(job.indexes[row.clip.path].times_s)
                stop = min(first + stride * (len(row.frames) - 1) + 1, count)
                listing.write(f"{row.clip.path.absolute()} {number} {first} {stop}\n")
            listing.flush()
            self._pipeline = dali_pipeline(listing.name, stride, job, 0)
            self._pipeline.build()
        self._spare: deque[tuple[int, Tensor]] = deque()

    def clips(self) -> Iterator[Tensor]:
        for number, own in groupby(self._sequences(), key=lambda pair: pair[0]):
            yield torch.cat([frames for _, frames in own])[: len(self._job.rows[number].frames)]

    def _sequences(self) -> Iterator[tuple[int, Tensor]]:
        for _ in range(self._pipeline.epoch_size("reader")):
            if not self._spare:
                video, numbers = self._pipeline.run()
                own = from_dlpack(video.as_tensor()).clone()  # DALI reuses its buffers.
                self._spare += zip(numbers.as_cpu().as_array().ravel().tolist(), own, strict=True)
            yield self._spare.popleft()


def _torchcodec_on_cuda(job: Job, *, threads: int, own_streams: bool) -> InThreads:
    reader: Callable[[Job], Read] = partial(TorchcodecReader, steps_inside=0, device="cuda")
    if has_random_boxes(job):
        reader = partial(TorchcodecBoxReader, is_inside=False, device="cuda")
    make = partial(OnOwnStream, reader) if own_streams else reader
    return InThreads(make, replace(job, options=job.options | {"num_workers": threads}))


GPU_PEERS: dict[str, dict[str, Callable[[Job], Iterable[Any]]]] = {
    DALI_READER: {f"{n} readers": partial(DaliReader, readers=n) for n in (2, 7)},
    TORCHCODEC_ON_CUDA: {
        "7 threads": partial(_torchcodec_on_cuda, threads=7, own_streams=False),
        "7 streams": partial(_torchcodec_on_cuda, threads=7, own_streams=True),
        "14 streams": partial(_torchcodec_on_cuda, threads=14, own_streams=True),
    },
}
"""Each peer's ways, of which the fastest counts."""


def dali_pipeline(file_list: str, stride: int, job: Job, device_id: int | None) -> Any:
    from nvidia.dali import Pipeline, fn, types

    y, x = job.rows[0].crop.y, job.rows[0].crop.x
    pipeline = Pipeline(batch_size=4, num_threads=2, device_id=device_id)
    with pipeline:
        video, number = fn.readers.video(
            device="gpu",
            name="reader",
            file_list=file_list,
            file_list_frame_num=True,
            file_list_include_preceding_frame=True,
            sequence_length=_DALI_SEQUENCE,
            stride=stride,
            step=_DALI_SEQUENCE * stride,
            pad_sequences=True,
            initial_fill=1,
        )
        video = fn.resize(video, size=(y.scaled, x.scaled), antialias=True)
        video = fn.crop_mirror_normalize(
            video, crop=(y.length, x.length), dtype=types.UINT8, output_layout="FCHW"
        )
        pipeline.set_outputs(video, number)
    return pipeline
