"""Building a proxy cache on several ranks and from URLs, and opening a finished one."""

import logging
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest import mock

import click
from remote import Server
from workloads import DATA, WORKLOADS

from gpuload import ClipSet
from gpuload._common.wording import counted
from gpuload.proxy.transcode import transcode

_FILES = replace(WORKLOADS["short-files"], name="caching", width=640, height=360, loop_frames=160)
_DELAY_S = 0.1


class Share(NamedTuple):
    proxies: int
    start_s: float
    end_s: float
    cpu_s: float


def _rank(clips: ClipSet, folder: Path, ranks: int, rank: int) -> Share:
    """Each rank stands for a machine with one core, and has an index folder of its own."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[rank % len(cores)]])
    os.environ |= {"RANK": str(rank), "WORLD_SIZE": str(ranks)}
    os.environ["GPULOAD_INDEX_DIR"] = str(folder / f"indexes-{rank}")
    start_s, cpu_s = time.monotonic(), time.process_time()
    with mock.patch("gpuload.proxy.building.transcode", wraps=transcode) as counter:
        cached = clips.cache(folder / "cache")
    assert len(cached) == len(clips)
    return Share(counter.call_count, start_s, time.monotonic(), time.process_time() - cpu_s)


def on_ranks(clips: ClipSet, folder: Path, ranks: int) -> list[Share]:
    with ProcessPoolExecutor(ranks, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(partial(_rank, clips, folder, ranks), range(ranks)))


def _row(clips: ClipSet, folder: Path, ranks: int, server: Server, size: int) -> str:
    shares: list[Share] = []
    cost = server.cost_of(lambda: shares.extend(on_ranks(clips, folder, ranks)))
    seconds = max(own.end_s for own in shares) - min(own.start_s for own in shares)
    counts = ", ".join(str(own.proxies) for own in shares)
    cpu_s = sum(own.cpu_s for own in shares)
    return f"{counts} | {seconds:.2f} | {cpu_s:.2f} | {cost.requests} | {cost.sent / size:.2f} |"


@click.command()
@click.option("--videos", default=32, help="How many to cache.")
@click.option("--tiny", is_flag=True, help="Only show that it runs.")
def main(videos: int, tiny: bool) -> None:
    logging.getLogger("gpuload").setLevel(logging.ERROR)
    os.environ["no_proxy"] = "127.0.0.1"
    workload = _FILES.tiny() if tiny else _FILES
    local = ClipSet(workload.epoch(DATA, 2 if tiny else videos))
    size = sum(os.path.getsize(str(clip.path)) for clip in local)
    click.echo(f"{len(local)} videos, {size / 1e6:.1f} MB, {len(os.sched_getaffinity(0))} cores\n")
    click.echo("| | Proxies of each rank | Seconds | CPU-seconds | Requests | Bytes ÷ sources' |")
    click.echo("|---|---|--:|--:|--:|--:|")
    server = Server(DATA / workload.name, 0 if tiny else _DELAY_S)
    urls = ClipSet(f"{server.url}videos/{clip.path.name}" for clip in local)
    with TemporaryDirectory(dir=DATA) as scratch:
        runs = [("Files", local, 1), ("Files", local, 2), ("Files", local, 4)]
        runs += [("URLs", urls, 1), ("URLs", urls, 2)]
        for kind, clips, ranks in runs[-1:] if tiny else runs:
            row = partial(_row, clips, Path(scratch, f"{kind}-{ranks}"), ranks, server, size)
            click.echo(f"| {kind}, {counted(ranks, 'rank')} | {row()}")
            if ranks == 1:
                click.echo(f"| {kind}, finished | {row()}")
    server.close()


if __name__ == "__main__":
    main()
