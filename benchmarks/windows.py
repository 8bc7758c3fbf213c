"""Shuffled (32, 100, 200) windows of 1,800 arrays of 830 x 200, with 4 integers for each array.

Each row has a process of its own, and the files are in the page cache.
"""

import multiprocessing
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, islice, repeat
from pathlib import Path

import click
import numpy as np
import psutil
from workloads import DATA

from gpuload import ArrayLoader

_FRAMES, _FEATURES, _WINDOW, _BATCH_SIZE = 830, 200, 100, 32
_SAMPLE_EVERY = 20


def write(folder: Path, count: int) -> dict[str, Path | list[Path]]:
    """Every value of a frame is ``830 * array + frame``."""
    paths, whole = [folder / f"{n}.npy" for n in range(count)], folder / "all.npy"
    stack = np.lib.format.open_memmap(whole, "w+", np.float32, (count, _FRAMES, _FEATURES))
    for number, path in enumerate(paths):
        stack[number] = number * _FRAMES + np.arange(_FRAMES)[:, None]
        np.save(path, stack[number])
    return {f"{count:,} files": paths, "one file": whole}


def measure(source: Path | list[Path], count: int, step: int, batches: int) -> str:
    metadata = np.arange(4 * count).reshape(count, 4)

    def make() -> ArrayLoader:
        return ArrayLoader(
            source,
            labels=metadata,
            window=_WINDOW,
            step=step,
            batch_size=_BATCH_SIZE,
            shuffle=True,
            device="cpu",
        )

    process = psutil.Process()
    idle, start_s = process.memory_info(), time.perf_counter()
    with make() as loader:
        next(iter(loader))
        first_s, cpu_s = time.perf_counter() - start_s, time.process_time()
        samples, rows = [], 0
        for number, batch in enumerate(islice(chain.from_iterable(repeat(loader)), batches)):
            rows += len(batch.mask)
            if number % _SAMPLE_EVERY == 0:
                features, _, labels = batch
                firsts = batch.indices * _FRAMES + batch.starts
                if (features[:, 0, 0] != firsts).any() or (labels[:, 0] != 4 * batch.indices).any():
                    raise click.ClickException("A row has the wrong frames or metadata.")
                memory = process.memory_info()
                mapped = memory.shared - idle.shared
                samples.append((memory.rss - idle.rss - mapped, mapped, process.num_fds()))
        cpu_s = time.process_time() - cpu_s
    own, mapped, files = np.max(samples, axis=0)

    tracemalloc.start()
    planned = make()
    windows = planned.describe().clips
    kept, peak = tracemalloc.get_traced_memory()
    return (
        f"{step} | {windows:,} | {first_s:.2f} | {rows / cpu_s:,.0f} | {kept / 1e6:.1f} | "
        f"{peak / 1e6:.1f} | {own / 1e6:.0f} | {mapped / 1e6:.0f} | {files}"
    )


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--arrays", default=1800, help="Each takes 1.3 MB of disk while this runs.")
@click.option("--batches", default=1000)
def main(arrays: int, batches: int) -> None:
    click.echo(
        "| Source | Step | Windows | First batch, s | Windows a CPU-second | Plan, MB | "
        "While planning, MB | Own memory, MB | Mapped pages, MB | Open files |\n"
        + "|---" * 10
        + "|"
    )
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DATA) as name:
        for title, source in write(Path(name), arrays).items():
            for step in (100, 10, 1):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                    row = child.submit(measure, source, arrays, step, batches).result()
                click.echo(f"| {title} | {row} |")


if __name__ == "__main__":
    main()
