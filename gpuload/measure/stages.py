"""The loader's stages, each by itself."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import av
import torch

from gpuload.batch import PixelFormat
from gpuload.clips.errors import as_clip_error
from gpuload.decode.pyav import PyAVBackend, decoded_frames
from gpuload.fetch import Piece, Run, cut
from gpuload.index.bitstream import Entry
from gpuload.index.container import new_decoder
from gpuload.measure.job import Job

_MOVED_FRAMES = 64


class Costs(NamedTuple):
    """Seconds for a whole job. Decoding and resizing are shared among the threads."""

    disk_s: float
    decode_s: float
    resize_s: float
    transfer_s: float
    packets: int
    cold: bool
    """Whether the files were first dropped from the system's cache."""


def read_runs(job: Job, piece: Piece) -> list[Run]:
    with as_clip_error(piece.clip):
        return list(
            cut(job.indexes[piece.clip.path], piece.frames, Entry.OPEN, piece.stretch.reads)
        )


def decode_runs(piece: Piece, runs: list[Run]) -> Iterator[av.VideoFrame]:
    """The floor: every packet of the cut is decoded, and nothing is converted."""
    decoder = new_decoder(piece.file.stream)
    with as_clip_error(piece.clip):
        for run in runs:
            yield from decoded_frames(decoder, run)
            decoder.flush_buffers()


def costs(job: Job, device: torch.device) -> Costs:
    cold = all([_drop_from_cache(index.path) for index in job.indexes.values()])  # noqa: C419
    disk_s = decode_s = resize_s = 0.0
    packets = 0
    for piece in job.pieces():
        start = time.perf_counter()
        runs = read_runs(job, piece)
        disk_s += time.perf_counter() - start
        packets += sum(len(run.packets) for run in runs)
        wanted = {picture for run in runs for picture in run.wanted}
        crop, start = PyAVBackend().cropper(piece), time.perf_counter()
        for frame in decode_runs(piece, runs):
            decoded = time.perf_counter()
            decode_s += decoded - start
            if frame.pts in wanted:
                deque((band.copy() for bands in crop(frame) for band in bands), 0)
            start = time.perf_counter()
            resize_s += start - decoded
    return Costs(disk_s, decode_s, resize_s, _transfer_s(job, device), packets, cold)


def _drop_from_cache(path: os.PathLike[str]) -> bool:
    """A dataset that outgrows the memory is read from the disk in every epoch."""
    with suppress(AttributeError, OSError), open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return True
    return False


def _transfer_s(job: Job, device: torch.device) -> float:
    """The time that the job's frames take to reach the device, in the dtype that it wants."""
    extent = (_MOVED_FRAMES, *job.rows[0].extent[1:])
    pixels = PixelFormat(job.options.get("dtype", torch.uint8), None, None)
    on_gpu, times_s = device.type == "cuda", []
    frames = torch.ones(1, extent[0], 3, *extent[1:], dtype=torch.uint8, pin_memory=on_gpu)
    for _ in range(3):
        start = time.perf_counter()
        pixels.convert(frames.to(device), [extent]).flatten()[-1].item()  # Waits for the device.
        times_s.append(time.perf_counter() - start)
    return min(times_s) * job.frames / _MOVED_FRAMES
