"""Loading over HTTP with a delay on every request, beside local files and torchcodec."""

import multiprocessing
import os
import socket
import statistics
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
import torch
from peers import TorchcodecReader
from workloads import DATA, SHORT_SIDE, SIZE, WORKLOADS

from gpuload._common.workers import usable_cores
from gpuload.fetch.spans import spans_of
from gpuload.measure.job import Job
from gpuload.measure.peer import PeerLoader, mismatch
from gpuload.sources.locations import Location, Url

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.servers import WebServer

_SOCKET_BYTES = 128 << 10
"""A client that asks for more than it reads is charged with what the socket holds."""
_BUCKET = "videos"
_PEER_WORKERS_A_CORE = (4, 8)


class Cost(NamedTuple):
    seconds: float
    requests: int
    sent: int


class Server:
    """It has a process of its own, so that it shares the cores with a loader but not the GIL."""

    def __init__(self, root: Path, delay_s: float) -> None:
        self._pipe, other = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        self._process = context.Process(target=_serve, args=(root, delay_s, other), daemon=True)
        self._process.start()
        self.url: str = self._pipe.recv()

    def close(self) -> None:
        self._pipe.send(False)
        self._process.join()

    def cost_of(self, work: Callable[[], object]) -> Cost:
        self._counts()
        start = time.perf_counter()
        work()
        return Cost(time.perf_counter() - start, *self._counts())

    def _counts(self) -> tuple[int, int]:
        self._pipe.send(True)
        counts: tuple[int, int] = self._pipe.recv()
        return counts


def _serve(root: Path, delay_s: float, pipe: Connection) -> None:
    """The folder has the name of a bucket, so that S3's client can read from it too."""
    with TemporaryDirectory() as top, WebServer(top, delay_s) as server:
        Path(top, _BUCKET).symlink_to(root.absolute())
        server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        pipe.send(server.url())
        counted = (0, 0)
        while pipe.recv():
            before, counted = counted, (len(server.requests), server.bytes_sent)
            pipe.send((counted[0] - before[0], counted[1] - before[1]))


def least_bytes(job: Job) -> int:
    """Those from each wanted frame's keyframe up to it."""
    indexes = [job.indexes[row.clip.path] for row in job.rows]
    return sum(
        int(index.sizes[span.first : span.stop].sum())
        for row, index in zip(job.rows, indexes, strict=True)
        for span in spans_of(index, row.frames)
    )


def _through_fsspec(url: object) -> Any:
    import fsspec

    return fsspec.filesystem("http").open(str(url), block_size=1 << 20)


def _torchcodec(job: Job, workers: int, **options: Any) -> PeerLoader:
    job = replace(job, options=job.options | {"num_workers": workers})
    return PeerLoader(TorchcodecReader(job, steps_inside=2, **options), job)


def peer_ways(job: Job, workers: Iterable[int]) -> dict[str, Callable[[], Iterable[Any]]]:
    """Each worker keeps its decoder open, and more workers than cores hide the delay."""
    sources = {"URL": str, "fsspec": _through_fsspec}
    return {
        f"torchcodec, {name}, approximate, {count} workers": partial(
            _torchcodec, job, count, source=source, seek_mode="approximate"
        )
        for name, source in sources.items()
        for count in workers
    }


def _row(name: str, job: Job, costs: list[Cost], local: list[Cost], opening: Cost) -> str:
    speed = statistics.median(job.frames / cost.seconds for cost in costs)
    shares = [own.seconds / cost.seconds for own, cost in zip(local, costs, strict=True)]
    requests = statistics.mean(cost.requests for cost in costs) / len(job.rows)
    sent = statistics.mean(cost.sent for cost in costs)
    return (
        f"| {name} | {speed:,.0f} | {statistics.median(shares):.0%} ({min(shares):.0%} to "
        f"{max(shares):.0%}) | {requests:.2f} | {sent / len(job.rows) / 1e6:.2f} | "
        f"{sent / least_bytes(job):.2f} | {opening.requests}, {opening.sent / 1e6:.1f} MB, "
        f"{opening.seconds:.1f} s |"
    )


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(list(WORKLOADS)), default="small")
@click.option("--delay-s", default=0.1, show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
@click.option("--batch-size", type=click.IntRange(1), default=8, show_default=True)
@click.option("--peers/--no-peers", default=True, help="Whether torchcodec takes part.")
@click.option("--data", type=click.Path(path_type=Path), default=DATA, help="For the videos.")
@click.option("--tiny", is_flag=True, help="Only show that the benchmark runs.")
def main(
    name: str, delay_s: float, rounds: int, batch_size: int, peers: bool, data: Path, tiny: bool
) -> None:
    os.environ.update(no_proxy="127.0.0.1", AWS_EC2_METADATA_DISABLED="true")
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "This DataLoader will create")
    workload, cores = WORKLOADS[name].tiny() if tiny else WORKLOADS[name], usable_cores()
    clips = workload.epoch(data, workload.epoch_clips * max(cores // 2, 1))
    server = Server(data, delay_s)
    click.get_current_context().call_on_close(server.close)
    keys = {"key": "dummy", "secret": "dummy", "endpoint_url": server.url}
    options = {"short_side": SHORT_SIDE, "size": SIZE, "batch_size": batch_size, "device": "cpu"}
    options |= {"fps": workload.loading.get("fps"), "num_workers": cores}

    def job_at(root: Location) -> Job:
        moved = [replace(own, path=root / os.path.relpath(str(own.path), data)) for own in clips]
        return Job.plan(moved, index_dir=False, **options)

    local, remote = job_at(data), job_at(Url(server.url + _BUCKET))

    loaders: dict[str, Iterable[Any]] = {}
    openings: dict[str, Cost] = {}

    def enter(title: str, make: Callable[[], Iterable[Any]]) -> None:
        openings[title] = server.cost_of(lambda: loaders.update({title: make()}))

    def epoch(title: str) -> Cost:
        return server.cost_of(lambda: deque(loaders[title], 0))

    enter("gpuload, local", local.loader)
    enter("gpuload, http://", remote.loader)
    if find_spec("s3fs"):
        enter("gpuload, s3://", job_at(Url(f"s3://{_BUCKET}", keys)).loader)
    if peers and find_spec("torchcodec"):
        trials = {}
        workers = [cores * each for each in ([1] if tiny else _PEER_WORKERS_A_CORE)]
        for title, make in peer_ways(remote, workers).items():
            enter(title, make)
            trials[title] = epoch(title).seconds
            click.echo(f"{title}: {remote.frames / trials[title]:,.0f} frames/s", err=True)
            for slower in sorted(trials, key=trials.__getitem__)[1:]:
                loaders.pop(slower, None)
    elif peers:
        click.echo("torchcodec is not installed.", err=True)
    for title in list(loaders)[1:]:
        tolerance = 0 if title.startswith("gpuload") else 2.5
        if wrong := mismatch(loaders[title], loaders["gpuload, local"], tolerance):
            raise click.ClickException(f"{title}: {wrong}")

    costs = [{title: epoch(title) for title in loaders} for _ in range(rounds)]
    click.echo(f"`{name}`, {len(clips)} clips, {delay_s * 1000:g} ms added to each request:\n")
    click.echo(
        "| Loader | Frames/s | Of local | Requests a clip | MB a clip | Times the least bytes "
        "| Opening: requests, bytes, time |\n" + "|---" * 7 + "|"
    )
    baseline = [own["gpuload, local"] for own in costs]
    for title in loaders:
        click.echo(_row(title, local, [own[title] for own in costs], baseline, openings[title]))


if __name__ == "__main__":
    main()
