"""Who takes part in the throughput benchmark."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peers import (
    DALI_READER,
    GPU_PEERS,
    TORCHCODEC_ON_CUDA,
    InThreads,
    SpdlReader,
    TorchcodecReader,
)

from gpuload import ClipSet, VideoLoader
from gpuload.fetch.packets import fetch
from gpuload.measure.job import Job
from gpuload.measure.peer import DecordReader, PeerLoader
from gpuload.measure.stages import decode_all

Loader = Iterable[Any]
"""Ready to run, epoch after epoch. Its batches begin with ``video, mask``."""

BASELINE = "DataLoader + torchcodec"
DECORD, PYAV = "gpuload, decord (CPU default)", "gpuload, PyAV"
FLOOR = "floor: decode only"
PROXY = "gpuload, proxy cache"


class Contender(NamedTuple):
    ways: dict[str, Callable[[Job], Loader]]
    """Each makes a loader. The fastest in a trial is used."""
    module: str = "av"
    on_gpu: bool = False
    tolerance: float | None = 2.5
    """How far a frame may be from that of gpuload on PyAV: a mean over its pixels, of 255.
    With ``None`` it is not meant to give exactly those frames, and the difference is only shown.
    """

    def load_code(self) -> None:
        import_module(self.module)
        if self.on_gpu and not torch.cuda.is_available():
            raise RuntimeError("there is no CUDA GPU")


def cached(job: Job, directory: Path) -> ClipSet:
    recipe = {name: job.options[name] for name in ("short_side", "fps")}
    return ClipSet(job.clips).cache(directory, manifest=f"{len(job.rows)}.json", **recipe)


def _on_proxies(job: Job, *, directory: Path, **options: Any) -> Loader:
    loader = VideoLoader(cached(job, directory), **job.options | options)
    len(loader)
    return loader


def _torchcodec(job: Job, **options: Any) -> Loader:
    return PeerLoader(TorchcodecReader(job, **options), job)


class _Floor:
    """The packets are in memory before the clock starts, and the pictures are thrown away."""

    def __init__(self, job: Job) -> None:
        fetched = (fetch(request, job.indexes[clip.path]) for clip, request in job.requests())
        self._tasks = [task for own in fetched for task in own.tasks.values()]
        self._threads = job.options["num_workers"]

    def __iter__(self) -> Iterator[Any]:
        with ThreadPoolExecutor(self._threads) as pool:
            deque(pool.map(lambda task: deque(decode_all(task), 0), self._tasks), 0)
        return iter(())


def field(proxies: Path | None) -> dict[str, Contender]:
    """``proxies`` is a folder for the proxy cache, if that takes part."""
    torchcodec: dict[str, Callable[[Job], Loader]] = {
        "resizing with torch": partial(_torchcodec, steps_inside=0),
        "resizing in the decoder": partial(_torchcodec, steps_inside=1),
        "cropping in the decoder": partial(_torchcodec, steps_inside=2),
        "approximate seeks": partial(_torchcodec, steps_inside=2, seek_mode="approximate"),
    }
    decord: dict[str, Callable[[Job], Loader]] = {
        "readers kept open": partial(PeerLoader, DecordReader(keep_open=True)),
        "a reader for each clip": partial(PeerLoader, DecordReader(keep_open=False)),
    }
    on_gpu = partial(Contender, on_gpu=True, tolerance=3.5)
    contenders = {
        BASELINE: Contender(torchcodec, "torchcodec.decoders"),
        "DataLoader + decord": Contender(decord, "decord"),
        "SPDL": Contender({"": partial(InThreads, SpdlReader)}, "spdl.io"),
        DECORD: Contender({"": partial(Job.loader, backend="decord")}, "decord"),
        PYAV: Contender({"": partial(Job.loader, backend="pyav")}),
        FLOOR: Contender({"": _Floor}, tolerance=None),
        "gpuload, DALI": on_gpu({"": partial(Job.loader, backend="dali", device="cuda")}),
        "gpuload, NVDEC": on_gpu({"": partial(Job.loader, backend="nvdec", device="cuda")}),
        DALI_READER: on_gpu(GPU_PEERS[DALI_READER], tolerance=None),
        TORCHCODEC_ON_CUDA: on_gpu(GPU_PEERS[TORCHCODEC_ON_CUDA]),
    }
    if proxies:
        for name, backend in ((PROXY, "auto"), (f"{PROXY}, PyAV", "pyav")):
            make = partial(_on_proxies, directory=proxies, backend=backend)
            contenders[name] = Contender({"": make}, "decord", tolerance=None)
    return contenders
