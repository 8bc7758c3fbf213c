"""Memory and open files, at one size and at ten times that. Each case runs in a new process."""

import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import chain, islice, repeat
from pathlib import Path

import click
import numpy as np
import usage
from workloads import DATA, FPS, SIZE, SMALL

from gpuload import Clip, VideoLoader
from gpuload._common.encode import write_video

_BATCH_SIZE = 4


def many_files(folder: Path, count: int) -> list[Clip]:
    original = folder / "original.mp4"
    write_video(original, repeat(np.zeros((64, 64, 3), np.uint8), 300), fps=30)
    return [Clip(shutil.copy(original, folder / f"{n}.mp4"), 0, 0.5) for n in range(count)]


def one_file(folder: Path, minutes: int) -> list[Clip]:
    video = replace(SMALL, duration_s=60 * minutes).video(folder)
    starts = np.random.default_rng(0).uniform(0, 60 * minutes - 1, 10 * _BATCH_SIZE)
    return [Clip(video, start, start + 1) for start in starts.tolist()]


def measure(clips: list[Clip], index_dir: Path, batches: int | None) -> str:
    idle = usage.memory_bytes()
    loader = VideoLoader(
        clips, fps=FPS, size=SIZE, batch_size=_BATCH_SIZE, shuffle=True, index_dir=index_dir
    )
    start = time.perf_counter()
    epoch = len(loader)
    index_s = time.perf_counter() - start
    samples = [
        (usage.memory_bytes() - idle, usage.open_files())
        for _ in islice(chain.from_iterable(repeat(loader)), batches or epoch)
    ]
    memory, files = np.max(samples, axis=0)
    return f"{memory / 1e6:.0f} | {files} | {index_s:.2f}"


def _in_new_process(clips: list[Clip], index_dir: Path, batches: int | None) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(measure, clips, index_dir, batches).result()


@click.command(help=__doc__)
def main() -> None:
    cases: list[tuple[str, Callable[[Path], list[Clip]], int | None]] = [
        ("1,000 files", lambda folder: many_files(folder, 1000), None),
        ("10,000 files", lambda folder: many_files(folder, 10_000), None),
        ("18-minute file", lambda folder: one_file(folder, 18), 100),
        ("3-hour file", lambda folder: one_file(folder, 180), 100),
        ("100 batches, 10 epochs", lambda folder: one_file(folder, 10), 100),
        ("1,000 batches, 100 epochs", lambda folder: one_file(folder, 10), 1000),
    ]
    click.echo(
        "| Case | Memory, MB | Open files | Indexing, s | Second run's, s |\n|---|---|---|---|---|"
    )
    DATA.mkdir(exist_ok=True)
    for title, make, batches in cases:
        with tempfile.TemporaryDirectory(dir=DATA) as name:
            clips, index_dir = make(Path(name)), Path(name) / "indexes"
            first = _in_new_process(clips, index_dir, batches)
            again_s = _in_new_process(clips, index_dir, 1).rpartition(" ")[2]
            click.echo(f"| {title} | {first} | {again_s} |")


if __name__ == "__main__":
    main()
