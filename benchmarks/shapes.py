"""The padding that group_by_aspect saves, and what a folder of many pictures costs to index."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import click
import numpy as np
import psutil
from PIL import Image
from workloads import DATA, FPS, SIZE, SMALL

from gpuload import ClipSet, VideoLoader
from gpuload.index.types import Integers
from gpuload.plan.epochs import EpochPlanner
from gpuload.plan.packing import Batching

_CLIPS = 10_000
_ASPECT_SHARES = {16 / 9: 0.55, 9 / 16: 0.25, 4 / 3: 0.15, 1: 0.05}
_LINKS_TO_A_FILE = 1000


def extents(lengths: Any, aspects: Any) -> Integers:
    """Frames, height and width, at a short side of 224."""
    sides = SIZE * np.maximum([1 / aspects, aspects], 1)
    return np.column_stack([lengths, *sides]).round().astype(np.int64)


def padding(clips: Integers, batch_size: int | None, budget: int | None, grouped: bool) -> str:
    planner = EpochPlanner(Batching(batch_size, budget, True, False, False, 1, grouped), clips, 1)
    share = 1 - clips.prod(axis=1).sum() / planner.plan(seed=0, epoch=0).shapes.prod(axis=1).sum()
    return f"{share:.1%} in {planner.steps} steps"


def indexing(folder: Path, count: int) -> str:
    pixels = np.random.default_rng(0).integers(256, size=(375, 500, 3), dtype=np.uint8)
    for number in range(count):
        if link := number % _LINKS_TO_A_FILE:
            os.link(folder / f"{number - link}.jpg", folder / f"{number}.jpg")
        else:
            Image.fromarray(pixels).save(folder / f"{number}.jpg")
    clips = ClipSet.from_folder(folder, images=True)
    before, start_s = psutil.Process().memory_info().rss, time.process_time()
    loader = VideoLoader(clips, short_side=SIZE, batch_size=32, device="cpu")
    len(loader)
    grown = psutil.Process().memory_info().rss - before
    return f"{time.process_time() - start_s:.1f} CPU-seconds and {grown / 1e6:.0f} MB"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--pictures", default=100_000)
def main(pictures: int) -> None:
    rng = np.random.default_rng(0)
    lengths = [np.ceil(((c.end_s or 0) - c.start_s) * FPS) for c in SMALL.clips(Path(), _CLIPS)]
    four = rng.choice(list(_ASPECT_SHARES), _CLIPS, p=list(_ASPECT_SHARES.values()))
    every = rng.lognormal(0.15, 0.35, _CLIPS)
    cases = {
        "Clips of four shapes, `frame_budget=2048`": (extents(lengths, four), None, 2048),
        "Clips of every shape, `frame_budget=2048`": (extents(lengths, every), None, 2048),
        "Pictures of every shape, `batch_size=32`": (extents([1] * _CLIPS, every), 32, None),
    }
    click.echo("| Share of the pixels that is padding | Plain | `group_by_aspect` |\n|---|---|---|")
    for title, case in cases.items():
        click.echo(f"| {title} | {padding(*case, False)} | {padding(*case, True)} |")
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DATA) as name:
        click.echo(f"\nIndexing {pictures:,} JPEGs takes {indexing(Path(name), pictures)}.")


if __name__ == "__main__":
    main()
