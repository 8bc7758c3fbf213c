"""What gpuload's speed costs: the GIL, reads from the disk, memory, and a proxy's quality."""

import logging
import math
import multiprocessing
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from unittest import mock

import click
import gil
import numpy as np
import torch
import usage
from contenders import cached
from workloads import DATA, FPS, PROXIED, SHORT_SIDE, WORKLOADS, Workload

from gpuload import Clip, ClipSet, VideoLoader
from gpuload.fetch.spans import spans_of
from gpuload.measure.job import Job
from gpuload.sources.files import version_of
from gpuload.sources.local_files import LocalFile

_BACKENDS = ("decord", "pyav")
_CONTEXT = multiprocessing.get_context("spawn")
_MANY_WORKERS = 4
_LONG_EPOCH_CLIPS = 20_000
_START_S, _WATCHED_S = 3, 8
_PROXY_S = 30


def _settle() -> None:
    logging.getLogger("gpuload").setLevel(logging.ERROR)
    torch.set_num_threads(1)


def _job(workload: Workload, data: Path) -> Job:
    own = workload.loading | {"batch_size": 8, "device": "cpu"}
    clips = workload.epoch(data, workload.epoch_clips)
    return Job.plan(clips, **own | {"index_dir": False})


def _in_new_process(measure: Callable[[Job], float], job: Job) -> float:
    with ProcessPoolExecutor(1, _CONTEXT, _settle) as child:
        return child.submit(measure, job).result()


def _long_epoch(job: Job, **options: Any) -> VideoLoader:
    """The job's clips are repeated, so that the epoch does not end while it is measured."""
    loader = VideoLoader(list(islice(cycle(job.clips), _LONG_EPOCH_CLIPS)), **job.options | options)
    len(loader)
    return loader


def gil_share(job: Job) -> float:
    """One worker loads a part of a long epoch, after its start."""
    with _long_epoch(job, num_workers=1) as loader:
        batches = iter(loader)
        _take(batches, _START_S)
        return gil.share(partial(_take, batches, _WATCHED_S))


def _take(batches: Iterator[Any], seconds: float) -> None:
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        next(batches)


def reads(job: Job, data: Path) -> str:
    """The most that any clip takes: reads, seeks, and bytes over those from its keyframe on."""
    options: Any = job.options | {
        "num_workers": 1,
        "backend": "pyav",
        "index_dir": data / "indexes",
    }
    counts = []
    read = LocalFile.read_into
    for clip in job.clips:
        alone = Job.plan([clip], **options)  # What is random is drawn by a clip's place.
        (row,), loader = alone.rows, alone.loader()
        with mock.patch.object(LocalFile, "read_into", autospec=True, side_effect=read) as spy:
            list(loader)
        places = [call.args[1:] for call in spy.call_args_list]
        starts, sizes = np.array([(start, len(target)) for start, target in places]).T
        index = job.indexes[row.clip.path]
        spans = spans_of(index, row.frames)
        least = index.sizes[spans[0].first : spans[-1].stop].sum()
        seeks = 1 + (starts[1:] != (starts + sizes)[:-1]).sum()
        counts.append((len(starts), seeks, sizes.sum() / least))
    most_reads, most_seeks, most_bytes = np.max(counts, axis=0)
    return f"{most_reads:.0f} | {most_seeks:.0f} | {most_bytes:.2f}"


def worker_bytes(job: Job) -> float:
    """The peak of all the loader's processes, less ``prefetch + 2`` batches, for each worker."""
    # Small batches of small pictures, so that nearly all the memory is the workers'.
    with _long_epoch(job, num_workers=_MANY_WORKERS, size=32, prefetch=2) as loader:

        def load() -> None:
            """Go on until each worker has done enough to have started its process."""
            batches, start = iter(loader), time.perf_counter()
            deque(islice(batches, 2 * len(job.rows) // job.options["batch_size"]), 0)
            _take(batches, start + _START_S - time.perf_counter())

        added = usage.added_memory_bytes(load)
        return max(added - 4 * loader.describe().largest_batch_bytes, 0) / _MANY_WORKERS


def proxy(workload: Workload, data: Path) -> str:
    video = workload.video(data)
    with tempfile.TemporaryDirectory(dir=data) as folder:
        start = time.perf_counter()
        (clip,) = ClipSet([Clip(video, 0, _PROXY_S)]).cache(folder, short_side=SHORT_SIDE, fps=FPS)
        speed = workload.duration_s / (time.perf_counter() - start)
        smaller = video.stat().st_size / version_of(clip.path).size
        (found,) = VideoLoader([clip], fps=FPS, device="cpu")
    size = found.video.shape[-2:]
    options: Any = {"size": tuple(size), "crop": "stretch", "backend": "pyav", "device": "cpu"}
    (right,) = VideoLoader([Clip(video, 0, _PROXY_S)], fps=FPS, **options)
    errors = [
        float((a.float() - b).square().mean())
        for a, b in zip(found.video[0], right.video[0], strict=True)
    ]
    mean_db, worst_db = (10 * math.log10(255**2 / e) for e in (np.mean(errors), max(errors)))
    return f"{speed:.1f} | {smaller:.1f} | {mean_db:.1f} | {worst_db:.1f}"


def _worker_cells(job: Job) -> str:
    jobs = [replace(job, options=job.options | {"backend": backend}) for backend in _BACKENDS]
    cells = [f"{_in_new_process(gil_share, own):.1%}" for own in jobs]
    cells += [f"{_in_new_process(worker_bytes, own) / 1e6:.0f}" for own in jobs]
    return " | ".join(cells)


def _tables(workloads: list[Workload], data: Path) -> Iterator[str]:
    yield (
        "| Workload | GIL held, decord | PyAV | MB a worker, decord | PyAV "
        "| Reads a clip | Seeks | Bytes over the least |\n|---|---|---|---|---|---|---|---|"
    )
    for workload in workloads:
        job = _job(workload, data)
        yield f"| {workload.name} | {_worker_cells(job)} | {reads(job, data)} |"
        if workload.name in PROXIED:
            job = Job.plan(cached(job, data / f"{workload.name}-proxies"), **job.options)
            yield f"| {workload.name}, proxy | {_worker_cells(job)} | {reads(job, data)} |"
    yield "\n| Proxy of | Seconds made a second | Times smaller | PSNR, dB | Worst frame |"
    yield "|---|---|---|---|---|"
    for workload in workloads:
        if workload.height > SHORT_SIDE:
            yield f"| {workload.name} | {proxy(workload, data)} |"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--data", type=click.Path(file_okay=False, path_type=Path), default=DATA)
def main(names: tuple[str, ...], data: Path) -> None:
    _settle()
    for line in _tables([WORKLOADS[name] for name in names or WORKLOADS], data.absolute()):
        click.echo(line)


if __name__ == "__main__":
    main()
