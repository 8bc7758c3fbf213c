"""How much padding each way of batching gives, and how long planning takes for many clips."""

import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import psutil
from workloads import DATA, FPS, SIZE, SMALL

from gpuload import Clip, ClipSet, VideoLoader

_FILES = 700
_BATCHINGS: list[dict[str, Any]] = [
    {"batch_size": 32},
    {"batch_size": 32, "group_by_length": True},
    {"frame_budget": 2048},
    {"frame_budget": 2048, "pad_to_multiple_of": 8},
    {"frame_budget": 2048, "rank": 0, "world_size": 8},
]

_loader = partial(VideoLoader, fps=FPS, size=SIZE, shuffle=True, backend="pyav", device="cpu")


def padding_row(clips: list[Clip], options: dict[str, Any]) -> str:
    loader, epochs = _loader(clips, index_dir=False, **options), []
    for epoch in range(10):
        loader.set_epoch(epoch)
        epochs.append(loader.describe())
    padding = max(epoch.padding_share for epoch in epochs)
    frames = max(epoch.largest_batch_bytes for epoch in epochs) // (3 * SIZE * SIZE)
    title = ", ".join(f"{name}={value}" for name, value in options.items())
    return f"| `{title}` | {len(loader)} | {padding:.1%} | {frames:,} |"


def planning_row(paths: list[Path], index_dir: Path, count: int) -> str:
    spans = enumerate(SMALL.clips(paths[0], count))
    clips = ClipSet(Clip(paths[n % len(paths)], c.start_s, c.end_s, c.label) for n, c in spans)
    del spans
    before = psutil.Process().memory_info().rss
    loader = _loader(clips, frame_budget=2048, index_dir=index_dir)
    times_s = [time.perf_counter()]
    for epoch in range(2):
        loader.set_epoch(epoch)
        loader.describe()
        times_s.append(time.perf_counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    first_s, later_s = np.diff(times_s)
    return f"| {count:,} | {first_s:.2f} | {later_s:.2f} | {before / 1e6:.0f} | {peak / 1e6:.0f} |"


@click.command(help=__doc__)
@click.option(
    "--durations",
    type=click.Path(exists=True, dir_okay=False),
    help="Clip lengths in seconds, one to a line, in place of the fitted distribution.",
)
def main(durations: str | None) -> None:
    video = SMALL.video(DATA)
    clips = SMALL.clips(video, 9668)
    if durations:
        clips = [Clip(video, 0, seconds) for seconds in np.loadtxt(durations, ndmin=1).tolist()]
    click.echo("| Options | Steps | Padding | Frames in the largest batch |\n|---|---|---|---|")
    for options in _BATCHINGS:
        click.echo(padding_row(clips, options))

    click.echo("\n| Clips | First epoch, s | A later one, s | Memory before, MB | Peak, MB |")
    click.echo("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=DATA) as name:
        paths, index_dir = [Path(name) / f"{n}.mp4" for n in range(_FILES)], Path(name) / "indexes"
        for path in paths:
            os.link(video, path)
        len(_loader(paths, num_frames=1, fps=None, index_dir=index_dir))
        for count in (10_000, 100_000, 1_000_000):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                click.echo(child.submit(planning_row, paths, index_dir, count).result())


if __name__ == "__main__":
    main()
