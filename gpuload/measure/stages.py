"""The loader's stages, each by itself."""

import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import av
import numpy as np
import torch

from gpuload._common.workers import call_watched
from gpuload.batch.pixels import PixelFormat
from gpuload.clips.errors import as_clip_error
from gpuload.decode.pyav import PyAVBackend, decoded_frames
from gpuload.fetch.packets import fetch
from gpuload.fetch.types import DecodeTask
from gpuload.index.decoders import new_decoder
from gpuload.loader.reports import timing
from gpuload.measure.job import Job
from gpuload.sources.archives.formats import is_archive_name
from gpuload.sources.local_files import drop_from_cache
from gpuload.sources.locations import Location, Url
from gpuload.sources.remote import requests_in_flight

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


def decode_all(task: DecodeTask) -> Iterator[av.VideoFrame]:
    """This is the floor: every packet of the cut is decoded, and nothing is converted."""
    decoder = new_decoder(task.cut.file.stream)
    for run in task.runs:
        yield from decoded_frames(decoder, task.cut.file.stream, run)
        decoder.flush_buffers()


def costs(job: Job, device: torch.device) -> Costs:
    return call_watched(partial(_costs, job, device), job.options.get("timeout_s"))


def _costs(job: Job, device: torch.device) -> Costs:
    # A dataset that outgrows the memory is read from the disk in every epoch.
    dropped = [isinstance(path, Url) or drop_from_cache(path) for path in _files_of(job)]
    seconds, packets = {"disk": 0.0, "network": 0.0, "both": 0.0, "resize": 0.0}, 0
    for clip, request in job.requests():
        with as_clip_error(clip):
            with timing(seconds, "network" if isinstance(clip.path, Url) else "disk"):
                tasks = fetch(request, job.indexes[clip.path]).tasks.values()
                pieces = (piece for task in tasks for run in task.runs for piece in run.pieces())
                packets += sum(len(piece.packets) for piece in pieces)
            with timing(seconds, "both"):
                for task in tasks:
                    _decode_and_resize(task, seconds)
    disk_s, network_s, both_s, resize_s = seconds.values()
    # These requests were made one by one, but a loader has many in flight.
    disk_s += network_s / requests_in_flight(job.options["num_workers"])
    transfer_s = _transfer_s(job, device)
    return Costs(disk_s, both_s - resize_s, resize_s, transfer_s, packets, all(dropped))


def _files_of(job: Job) -> set[Location]:
    files: set[Location] = set()
    for row in job.rows:
        index = job.indexes[row.clip.path]
        if index.pictures and not is_archive_name(index.path):
            files.update(index.path / index.pictures.names.name(n) for n in row.frames.tolist())
        else:
            files.add(index.path)
    return files


def _decode_and_resize(task: DecodeTask, seconds: dict[str, float]) -> None:
    wanted = {picture for run in task.runs for picture in run.wanted}
    crop = PyAVBackend().cropper(task.cut.parts[0], task.cut.file.stream)
    for frame in decode_all(task):
        if frame.pts in wanted:
            with timing(seconds, "resize"):
                for bands in crop(frame):
                    np.concatenate(bands, axis=1)  # It stands for the copy to a batch.


def _transfer_s(job: Job, device: torch.device) -> float:
    """Return how long the job's frames take to reach the device, in the dtype that it wants."""
    extent = (_MOVED_FRAMES, *job.rows[0].extent[1:])
    pixels = PixelFormat(job.options.get("dtype", torch.uint8), None, None)
    on_gpu, times_s = device.type == "cuda", []
    frames = torch.ones(1, extent[0], 3, *extent[1:], dtype=torch.uint8, pin_memory=on_gpu)
    for _ in range(3):
        start = time.perf_counter()
        converted = pixels.convert(frames.to(device), [extent])
        converted.flatten()[-1].item()  # This waits for the device.
        times_s.append(time.perf_counter() - start)
    return min(times_s) * job.frames / _MOVED_FRAMES
