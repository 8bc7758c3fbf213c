"""The host's work for a GPU's decoders: from the page cache to packets that are ready for them.

It needs no GPU, DALI or PyNvVideoCodec.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import click
import gil
import numpy as np
from workloads import DATA, FPS, SHORT_SIDE, SIZE, WORKLOADS, Workload

from gpuload import Clip
from gpuload.decode.dali.color import Correction
from gpuload.decode.dali.graph import sample_inputs
from gpuload.decode.nvdec.packets import bare_packets
from gpuload.fetch.packets import fetch
from gpuload.fetch.types import DecodeTask
from gpuload.measure.job import Job

_CLIPS, _CLIP_S = 16, 3.0
_NO_CORRECTION = Correction(False, np.eye(3, 4, dtype=np.float32))


def _for_dali(tasks: Sequence[DecodeTask]) -> object:
    """A run of the graph needs the MP4s of all its clips at once."""
    return [sample_inputs(task, _NO_CORRECTION) for task in tasks]


def _for_nvdec(tasks: Sequence[DecodeTask]) -> object:
    """A decoder takes each packet as soon as it is made."""
    runs = ((task.cut.file.stream, run) for task in tasks for run in task.runs)
    return [len(data) for stream, run in runs for _, data in bare_packets(stream, run)]


BACKENDS: dict[str, Callable[[Sequence[DecodeTask]], object]] = {
    "dali": _for_dali,
    "nvdec": _for_nvdec,
}


def _jobs(workload: Workload, data: Path) -> list[Job]:
    """Plan four batches, each of clips that are spread over the whole video."""
    video, rng = workload.video(data), np.random.default_rng(0)
    share_s = (workload.duration_s - _CLIP_S) / _CLIPS
    options = {"fps": FPS, "short_side": SHORT_SIDE, "size": SIZE, "index_dir": False}
    starts_s = share_s * (np.arange(_CLIPS) + rng.uniform(0, 0.7, (4, _CLIPS)))
    batches = [[Clip(video, s, s + _CLIP_S) for s in own] for own in starts_s.tolist()]
    return [Job.plan(clips, **options) for clips in batches]


def _prepare(job: Job, backend: str) -> int:
    """Cut, read, prune, check and frame one batch's packets. Return how many bytes were read."""
    fetched = [fetch(request, job.indexes[clip.path]) for clip, request in job.requests()]
    BACKENDS[backend]([task for own in fetched for task in own.tasks.values()])
    return sum(own.size for own in fetched)


def _batches(jobs: Sequence[Job], backend: str, cpu_s: float) -> list[float]:
    """Return the CPU seconds of each batch, for as many as take ``cpu_s`` together."""
    seconds: list[float] = []
    while sum(seconds) < cpu_s:
        start = time.process_time()
        _prepare(jobs[len(seconds) % len(jobs)], backend)
        seconds.append(time.process_time() - start)
    return seconds


def _workload(tiny: bool) -> Workload:
    return WORKLOADS["hd-b"].tiny() if tiny else WORKLOADS["hd-b"]


@click.command(help=__doc__)
@click.option("--tiny", is_flag=True, help="A small video, briefly: only to see that it runs.")
@click.option("--data", type=click.Path(file_okay=False, path_type=Path), default=DATA)
def main(tiny: bool, data: Path) -> None:
    jobs, cpu_s = _jobs(_workload(tiny), data.absolute()), 0.3 if tiny else 5.0
    click.echo("| For | MiB read | CPU, ms | Range | GIL held |\n|---|---|---|---|---|")
    for backend in BACKENDS:
        # This also fills the page cache, and the pool of buffers, as an epoch's first batches do.
        mib = statistics.mean(_prepare(job, backend) for job in jobs) / 2**20
        ms = 1e3 * np.array(_batches(jobs, backend, cpu_s))
        held = gil.share(partial(_batches, jobs, backend, cpu_s))
        click.echo(
            f"| {backend} | {mib:.0f} | {np.median(ms):.0f} | {ms.min():.0f} to {ms.max():.0f} "
            f"| {held:.0%} |"
        )


if __name__ == "__main__":
    main()
