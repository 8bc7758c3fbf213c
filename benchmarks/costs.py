"""What gpuload's speed costs: the GIL, reads from the disk, memory, and a proxy's quality."""

import logging
import math
import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import click
import gil
import numpy as np
import psutil
import torch
from workloads import DATA, FPS, SHORT_SIDE, WORKLOADS, Workload

from gpuload import Clip, ClipSet, VideoLoader
from gpuload.fetch.spans import spans_of
from gpuload.measure.job import Job
from gpuload.sources.files import version_of
from gpuload.sources.local_files import LocalFile

_BACKENDS = ("decord", "pyav")
_MANY_THREADS = 8
_PROXY_S = 30


def _job(workload: Workload, data: Path, **options: Any) -> Job:
    logging.getLogger("gpuload").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    own = workload.loading | {"batch_size": 8, "device": "cpu"}
    clips = workload.epoch(data, workload.epoch_clips)
    return Job.plan(clips, **own | {"index_dir": False} | options)


def gil_share(workload: Workload, data: Path, backend: str) -> float:
    """py-spy samples which thread holds the GIL, while one worker runs epochs."""
    program = f"import costs; costs.spied_on({workload.name!r}, {str(data)!r}, {backend!r})"
    return gil.share(program, _is_in_an_epoch)


def _is_in_an_epoch(stack: str) -> bool:
    """Indexing does not count, nor what the main thread does before and after the epochs."""
    return "_epochs (" in stack or ("_worker (" in stack and "build_index (" not in stack)


def spied_on(name: str, data: str, backend: str) -> None:
    loader = _job(WORKLOADS[name], Path(data), num_workers=1, backend=backend).loader()
    print(gil.CPU_SECONDS, _epochs(loader), flush=True)


def _epochs(loader: VideoLoader) -> float:
    start = time.process_time()
    while time.process_time() - start < 8:
        for _ in loader:
            pass
    return time.process_time() - start


def reads(workload: Workload, data: Path) -> str:
    """The most that any clip takes: reads, seeks, and bytes over those from its keyframe on."""
    job, counts = (
        _job(workload, data, num_workers=1, backend="pyav", index_dir=data / "indexes"),
        [],
    )
    read = LocalFile.read_into
    for row in job.rows:
        loader = VideoLoader([row.clip], **job.options)
        len(loader)  # The reads that index the file do not count.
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


def thread_bytes(workload: Workload, data: Path, backend: str) -> float:
    """A new process's peak, less ``prefetch + 2`` batches, for each thread."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(_thread_bytes, workload, data, backend).result()


def _thread_bytes(workload: Workload, data: Path, backend: str) -> float:
    # Small batches of small pictures, so that nearly all the memory is the threads'.
    options = {"num_workers": _MANY_THREADS, "backend": backend, "size": 32, "prefetch": 2}
    loader = _job(workload, data, **options).loader()
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    idle = psutil.Process().memory_info().rss
    for _ in loader:
        pass
    peak = 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return max(peak - idle - 4 * loader.describe().largest_batch_bytes, 0) / _MANY_THREADS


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


def _tables(workloads: list[Workload], data: Path) -> Iterator[str]:
    yield (
        "| Workload | GIL held, decord | PyAV | MB a thread, decord | PyAV "
        "| Reads a clip | Seeks | Bytes over the least |\n|---|---|---|---|---|---|---|---|"
    )
    for workload in workloads:
        workload.epoch(data, workload.epoch_clips)
        cells = [f"{gil_share(workload, data, backend):.1%}" for backend in _BACKENDS]
        cells += [f"{thread_bytes(workload, data, backend) / 1e6:.0f}" for backend in _BACKENDS]
        yield f"| {workload.name} | {' | '.join(cells)} | {reads(workload, data)} |"
    yield "\n| Proxy of | Seconds made a second | Times smaller | PSNR, dB | Worst frame |"
    yield "|---|---|---|---|---|"
    for workload in workloads:
        if workload.height > SHORT_SIDE:
            yield f"| {workload.name} | {proxy(workload, data)} |"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--data", type=click.Path(file_okay=False, path_type=Path), default=DATA)
def main(names: tuple[str, ...], data: Path) -> None:
    for line in _tables([WORKLOADS[name] for name in names or WORKLOADS], data.absolute()):
        click.echo(line)


if __name__ == "__main__":
    main()
