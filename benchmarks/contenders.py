"""Who takes part in the throughput benchmark."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peers import (
    DALI_READER,
    GPU_PEERS,
    TORCHCODEC_ON_CUDA,
    InThreads,
    SpdlReader,
    TorchcodecBoxReader,
    TorchcodecReader,
    has_random_boxes,
    read_box_with_decord,
    resized_box,
)

from gpuload import ClipSet, VideoLoader
from gpuload.fetch.packets import fetch
from gpuload.fetch.types import DecodeTask
from gpuload.measure.job import Job
from gpuload.measure.peer import DecordReader, PeerLoader, padded
from gpuload.measure.stages import decode_all

Loader = Iterable[Any]
"""Ready to run, epoch after epoch. Its batches begin with ``video, mask``."""

BASELINE = "DataLoader + torchcodec"
DECORD, PYAV = "gpuload, decord (CPU default)", "gpuload, PyAV"
FLOOR = "floor: decode only"
PROXY = "gpuload, proxy cache"

_ENLARGED_TOLERANCE = 3.5
"""Scalers differ more where a small box is enlarged several times."""


class Contender(NamedTuple):
    ways: Mapping[str, Callable[[Job], Loader]]
    """Each makes a loader. The fastest in a trial is used."""
    module: str = "av"
    on_gpu: bool = False
    tolerance: float | None = 2.5
    """How far a frame may be from that of gpuload on PyAV: a mean over its pixels, of 255.
    With ``None`` it is not meant to give exactly those frames, and the difference is only shown.
    """
    may_round_boxes: bool = False
    """Whether it may cut a random resized crop at whole pixels, as a peer's users would."""

    def tolerance_on(self, job: Job) -> float:
        least = _ENLARGED_TOLERANCE if has_random_boxes(job) else 0
        return max(self.tolerance or 255, least)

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


def _torchcodec_boxes(job: Job, **options: Any) -> Loader:
    return PeerLoader(TorchcodecBoxReader(job, **options), job)


def _rounded_boxes(job: Job) -> Loader:
    """These are gpuload's whole frames, with each box cut at whole pixels and scaled by torch."""
    loader = job.loader(backend="pyav", crop="center", size=None)
    clips = chain.from_iterable(batch.video for batch in loader)
    return padded(map(resized_box, clips, job.rows), job.options["batch_size"])


ROUNDED_BOXES = Contender({"": _rounded_boxes})


def fetched_tasks(job: Job) -> list[DecodeTask]:
    """Read all the packets that the job's rows need."""
    fetched = (fetch(request, job.indexes[clip.path]) for clip, request in job.requests())
    return [task for own in fetched for task in own.tasks.values()]


class _Floor:
    """The packets are in memory before the clock starts, and the pictures are thrown away."""

    def __init__(self, job: Job) -> None:
        self._tasks = fetched_tasks(job)
        self._threads = job.options["num_workers"]

    def __iter__(self) -> Iterator[Any]:
        with ThreadPoolExecutor(self._threads) as pool:
            deque(pool.map(lambda task: deque(decode_all(task), 0), self._tasks), 0)
        return iter(())


def _peers(job: Job) -> dict[str, Contender]:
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
    spdl: dict[str, Callable[[Job], Loader]] = {"": partial(InThreads, SpdlReader)}
    if has_random_boxes(job):
        torchcodec = {
            f"resizing {where}{seeks}": partial(_torchcodec_boxes, is_inside=inside, seek_mode=mode)
            for where, inside in (("with torch", False), ("in the decoder", True))
            for seeks, mode in (("", "exact"), (", approximate seeks", "approximate"))
        }
        decord = {
            "resizing with torch": partial(PeerLoader, read_box_with_decord),
            "resizing in the decoder": decord["a reader for each clip"],
        }
        spdl = {
            "cropping first": partial(InThreads, partial(SpdlReader, box_first=True)),
            "scaling first": spdl[""],
        }
    return {
        BASELINE: Contender(torchcodec, "torchcodec.decoders", may_round_boxes=True),
        "DataLoader + decord": Contender(decord, "decord", may_round_boxes=True),
        "SPDL": Contender(spdl, "spdl.io", may_round_boxes=True),
    }


def field(job: Job, proxies: Path | None) -> dict[str, Contender]:
    """``proxies`` is a folder for the proxy cache, if that takes part."""
    on_gpu = partial(Contender, on_gpu=True, tolerance=3.5)
    contenders = _peers(job) | {
        DECORD: Contender({"": partial(Job.loader, backend="decord")}, "decord"),
        PYAV: Contender({"": partial(Job.loader, backend="pyav")}),
        FLOOR: Contender({"": _Floor}, tolerance=None),
        "gpuload, DALI": on_gpu({"": partial(Job.loader, backend="dali", device="cuda")}),
        "gpuload, NVDEC": on_gpu({"": partial(Job.loader, backend="nvdec", device="cuda")}),
        DALI_READER: on_gpu(GPU_PEERS[DALI_READER], tolerance=None),
        TORCHCODEC_ON_CUDA: on_gpu(GPU_PEERS[TORCHCODEC_ON_CUDA], may_round_boxes=True),
    }
    if proxies:
        for name, backend in ((PROXY, "auto"), (f"{PROXY}, PyAV", "pyav")):
            make = partial(_on_proxies, directory=proxies, backend=backend)
            contenders[name] = Contender({"": make}, "decord", tolerance=None)
    return contenders
