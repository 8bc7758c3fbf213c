"""The host's CPU time for a frame of a proxy clip that goes to a GPU, as YUV planes and as RGB.

It needs no GPU. Without one, the frames are gathered for the upload and then dropped, so the few
calls that upload and convert a clip are not counted.
"""

import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any
from unittest import mock

import click
import torch
import usage
from contenders import fetched_tasks
from workloads import DATA, FPS, SHORT_SIDE, SIZE, WORKLOADS

from gpuload import ClipSet, VideoLoader
from gpuload.batch.buffer import BatchBuffer
from gpuload.batch.staging import Stage
from gpuload.batch.transfer import DeviceTransfer
from gpuload.decode import choices
from gpuload.decode.pyav import PyAVBackend
from gpuload.fetch.types import DecodeTask
from gpuload.measure.job import Job
from gpuload.measure.stages import decode_all

_DEVICE = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("meta")
_FLOOR = "Floor: decode only"


@contextmanager
def _uploading(*, planes: bool) -> Iterator[None]:
    with ExitStack() as patches:
        converting = (_DEVICE.type,) if planes else ()
        patches.enter_context(mock.patch.object(choices, "_CONVERTING_DEVICES", converting))
        if _DEVICE.type == "meta":
            patches.enter_context(mock.patch.object(DeviceTransfer, "uploads", True))
            patches.enter_context(mock.patch.object(Stage, "upload", return_value=None))
        yield


def _floor_s(tasks: Sequence[DecodeTask]) -> float:
    start_s = time.process_time()
    for task in tasks:
        deque(decode_all(task), 0)
    return time.process_time() - start_s


def _gathering_s(job: Job, tasks: Sequence[DecodeTask], *, planes: bool) -> float:
    """Decode packets that are in memory, and gather their frames, in this thread."""
    backend, transfer = PyAVBackend(gives_planes=planes), DeviceTransfer(_DEVICE)
    with _uploading(planes=planes):
        start_s = time.process_time()
        buffer = BatchBuffer([max(job.rows, key=lambda row: len(row.frames))], 1, transfer)
        for task in tasks:
            for frames in backend.decode([task]):
                buffer.add(frames)
        return time.process_time() - start_s


def _loader_s(job: Job, laps: int, *, planes: bool, **options: Any) -> float:
    """Time one lap of the clips in all processes, in the middle of an epoch of several laps."""
    lap = len(job.rows) // job.options["batch_size"]
    with _uploading(planes=planes):
        batches = iter(VideoLoader(job.clips * 3 * laps, device=_DEVICE, **job.options | options))
        deque(islice(batches, laps * lap), 0)
        start_s = usage.cpu_s()
        deque(islice(batches, laps * lap), 0)
        return (usage.cpu_s() - start_s) / laps


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--workload", type=click.Choice(["hd-b", "small"]), default="hd-b")
@click.option("--rounds", type=click.IntRange(1), default=5, help="The median is shown.")
@click.option("--tiny", is_flag=True, help="Only show that the benchmark runs.")
@click.option("--data", type=click.Path(file_okay=False, path_type=Path), default=DATA)
def main(workload: str, rounds: int, tiny: bool, data: Path) -> None:
    source = WORKLOADS[workload].tiny() if tiny else WORKLOADS[workload]
    count, batch_size, laps = (1, 1, 1) if tiny else (16, 8, 3)
    recipe: dict[str, Any] = {"short_side": SHORT_SIDE, "fps": FPS}
    clips = ClipSet(source.epoch(data, count)).cache(data / f"{source.name}-proxy", **recipe)
    job = Job.plan(list(clips), size=SIZE, batch_size=batch_size, num_workers=1, **recipe)
    tasks = fetched_tasks(job)
    loader = partial(_loader_s, job, laps)
    ways: dict[str, Callable[[], float]] = {
        _FLOOR: partial(_floor_s, tasks),
        "Decode and gather planes": partial(_gathering_s, job, tasks, planes=True),
        "Decode and gather RGB": partial(_gathering_s, job, tasks, planes=False),
        "Loader, planes, `num_workers=0`": partial(
            loader, planes=True, backend="pyav", num_workers=0
        ),
        "Loader, planes": partial(loader, planes=True, backend="pyav"),
        "Loader, RGB from PyAV": partial(loader, planes=False, backend="pyav"),
    }
    if find_spec("decord"):
        ways["Loader, RGB from decord"] = partial(loader, planes=False, backend="decord")
    timings = [{name: way() for name, way in ways.items()} for _ in range(rounds)]
    click.echo("| Work | CPU ms a frame | Share of the floor's rate |\n|---|---|---|")
    for name in ways:
        ms = 1e3 * statistics.median(own[name] for own in timings) / job.frames
        share = statistics.median(own[_FLOOR] / own[name] for own in timings)
        click.echo(f"| {name} | {ms:.2f} | {share:.0%} |")


if __name__ == "__main__":
    main()
