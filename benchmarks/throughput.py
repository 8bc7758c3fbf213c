"""Real frames a second through gpuload and its peers, as tables, JSON and a chart. Linux only."""

import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import click
import report
import runs
import torch
from contenders import cached, field
from race import Result, race
from workloads import DATA, PROXIED, SMALL, WORKLOADS, segments_of

from gpuload import Clip, ClipError, ClipSet
from gpuload._common.workers import default_threads
from gpuload.measure.job import Job
from gpuload.measure.peer import has_shared_memory

_FOLDER = click.Path(file_okay=False, path_type=Path)
_PACKAGES = ("gpuload", "torch", "av", "decord", "torchcodec", "spdl")
_OWN_CLIPS = 24


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--rounds", type=click.IntRange(1), default=3, help="Epochs for each contender.")
@click.option("--clips", "count", type=click.IntRange(1), help="In an epoch. Default: by workload.")
@click.option("--batch-size", type=click.IntRange(1), default=8)
@click.option("--workers", type=click.IntRange(1, default_threads()), default=default_threads())
@click.option("--tiny", is_flag=True, help="Small videos and epochs: only to see that it runs.")
@click.option(
    "--videos",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="GPULOAD_BENCH_VIDEOS",
    help="A folder of your own videos. If it is not empty, it replaces the workloads.",
)
@click.option("--data", type=_FOLDER, default=DATA, help="Where generated videos are kept.")
@click.option("--out", type=_FOLDER, help="For the JSON and the chart. Default: that of --data.")
@click.option("--merge", is_flag=True, help="Keep the other workloads of an earlier run's JSON.")
def main(
    names: tuple[str, ...],
    rounds: int,
    count: int | None,
    batch_size: int,
    workers: int,
    tiny: bool,
    videos: Path | None,
    data: Path,
    out: Path | None,
    merge: bool,
) -> None:
    own = videos if videos and any(videos.iterdir()) else None
    out, machine = out or data, _machine(workers)
    for folder in (data, out):
        folder.mkdir(parents=True, exist_ok=True)
    click.echo(", ".join(f"{name} {value}" for name, value in machine.items()))
    if not has_shared_memory():
        click.echo(
            "/dev/shm is too small for DataLoader, so its clips go through pipes, which is "
            "slower. For a fair ratio, give `docker run` --shm-size=8g."
        )
    options = {"batch_size": batch_size, "device": "cpu"}
    # With no stored index, gpuload's first batch pays for reading the files' tables.
    options |= {"num_workers": workers, "index_dir": False}
    earlier = report.load(out, machine) if merge else {}
    results: dict[str, dict[str, Result]] = {}
    for name in [str(own)] if own else names or WORKLOADS:
        try:
            clips, loading, passes = _epoch(name, own, data, count, max(workers // 2, 1), tiny=tiny)
            job = Job.plan(clips, **loading | options)
        except (ClipError, ValueError) as error:
            raise click.ClickException(str(error)) from error
        fewer = [2**n for n in range((workers - 1).bit_length())]
        proxies = data / f"{name}-proxies{'-tiny' * tiny}" if name in PROXIED else None
        if proxies:  # Made once, and not timed.
            cached(job, proxies)
        results[name] = race(
            field(job, proxies),
            job,
            rounds=rounds,
            fewer_threads=fewer if own or name == SMALL.name else [],  # One shows the scaling.
            shortest_s=0 if tiny else runs.SHORTEST_S,
            scratch=data,
            passes=passes,
        )
        click.echo(f"\n## {name}: {passes * len(clips)} clips, {passes * job.frames:,} frames\n")
        click.echo("\n".join(report.table(results[name], workers)))
        report.save(earlier | results, machine, out)  # A run that is stopped keeps what it has.

    click.echo(f"\nWrote throughput.json and throughput.png to {out}.")
    # On others' videos a peer may well be wrong. On these, a ratio to a wrong one means nothing.
    if not own and any(result.wrong for found in results.values() for result in found.values()):
        raise click.ClickException("A contender gave the wrong frames.")


def _epoch(
    name: str, own: Path | None, data: Path, count: int | None, pairs: int, *, tiny: bool
) -> tuple[list[Clip], dict[str, Any], int]:
    """Return the clips, the loader's options, and how often a timed epoch takes each clip."""
    if own:
        paths = [clip.path for clip in ClipSet.from_folder(own)]
        return segments_of(paths, count or _OWN_CLIPS * pairs), SMALL.loading, 1
    workload = WORKLOADS[name].tiny() if tiny else WORKLOADS[name]
    clips = workload.epoch(data, count or workload.epoch_clips * pairs)
    return clips, workload.loading, 1 if count else workload.passes


def _machine(workers: int) -> dict[str, Any]:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    facts = {
        "CPU": cpu[1] if cpu else platform.machine(),
        "cores": workers,
        "GPU": torch.cuda.get_device_name() if torch.cuda.is_available() else "none",
        "Python": platform.python_version(),
    }
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            facts[package] = version(package)
    return facts


if __name__ == "__main__":
    main()
