"""From making a loader to its first batch, over many files. Each case has a process of its own."""

import multiprocessing
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from workloads import DATA

from gpuload import ClipSet, VideoLoader
from gpuload._common.encode import write_video
from gpuload.index import making
from gpuload.index.build import build_index
from gpuload.index.library import Library
from gpuload.index.packs.pack import write_pack
from gpuload.index.packs.rows import Item, key_of
from gpuload.index.packs.shipped import NAME, sample_of, shipped_key
from gpuload.index.summary import Summary

_CLASSES = 400
_KINDS = 16
_LOT_FILES = 4096


class Cost(NamedTuple):
    seconds: float
    cpu_s: float
    stats: int
    builds: int
    peak_bytes: int


def write_videos(root: Path, count: int) -> list[Item]:
    """Copy a few small MP4s into class folders. Return each file's index, as a pack would hold it.

    A copy's index is its original's, so the originals are all that is indexed.
    """
    originals, items = [], []
    for kind in range(_KINDS):
        path = root.with_name(f"{kind}.mp4")
        write_video(path, repeat(np.zeros((32, 32 + 2 * kind, 3), np.uint8), 60 + kind), fps=30)
        index = build_index(path)
        item = Item.of(0, index, Summary.of(index), 0)
        item = item._replace(row=item.row._replace(sample=sample_of(index)))
        originals.append((path.read_bytes(), item))
    for number in range(count):
        (data, item), path = originals[number % _KINDS], root / _name(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        status = path.stat()
        times = {"modified_ns": status.st_mtime_ns, "changed_ns": status.st_ctime_ns}
        items.append(item._replace(row=item.row._replace(key=key_of(str(path)), **times)))
    return items


def _name(number: int) -> str:
    return f"class {number % _CLASSES:03}/video_{number:011}_000010_000020.mp4"


def write_store(directory: Path, items: list[Item]) -> None:
    library = Library(directory)
    with library.claims() as claims:
        for start in range(0, len(items), _LOT_FILES):
            library.save(items[start : start + _LOT_FILES], {})
            library.tidy(claims)


def write_shipped(directory: Path, items: list[Item]) -> None:
    """The times are those of another place, so each file is checked at its first read."""

    def moved(number: int, item: Item) -> Item:
        key = shipped_key(_name(number).split("/"), None, item.row.size)
        return item._replace(row=item.row._replace(key=key, changed_ns=0))

    directory.mkdir()
    write_pack(directory / NAME, map(moved, range(len(items)), items), notes={"depths": [2]})


def measure(root: Path, index_dir: Path, rank: int, ranks: int) -> Cost:
    calls: Counter[str] = Counter()

    def count(module: Any, name: str, kind: str) -> None:
        function: Callable[..., Any] = getattr(module, name)

        def counted(*arguments: Any, **options: Any) -> Any:
            calls[kind] += 1
            return function(*arguments, **options)

        setattr(module, name, counted)

    clips = ClipSet.from_folder(root)
    options: dict[str, Any] = {"num_frames": 8, "size": 32, "batch_size": 16, "device": "cpu"}
    with VideoLoader(clips[:1], index_dir=False, **options) as first:
        next(iter(first))  # What is imported only now would count as start-up.
    for name in ("stat", "lstat"):
        count(os, name, "stats")
    count(making, "build_index", "builds")
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before = _peak_bytes()
    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    shares: dict[str, Any] = {"rank": rank, "world_size": ranks}
    with VideoLoader(clips, shuffle=True, index_dir=index_dir, **shares, **options) as loader:
        next(iter(loader))
        seconds, cpu_s = time.perf_counter() - start_s, time.process_time() - start_cpu_s
    return Cost(seconds, cpu_s, calls["stats"], calls["builds"], _peak_bytes() - before)


def _peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def row(title: str, root: Path, index_dir: Path, files: int, ranks: int = 1) -> str:
    """Time, stats and memory are the worst rank's. CPU time and builds are for all together."""
    with ProcessPoolExecutor(ranks, multiprocessing.get_context("spawn")) as children:
        futures = [children.submit(measure, root, index_dir, n, ranks) for n in range(ranks)]
        costs = [future.result() for future in futures]
    worst, total = Cost(*np.max(costs, axis=0)), Cost(*np.sum(costs, axis=0))
    kept = [path for path in index_dir.rglob("*") if path.is_file()]
    cells = [
        f"{files:,}",
        title,
        f"{worst.seconds:.2f}",
        f"{1e6 * worst.seconds / files:,.0f}",
        f"{1e6 * total.cpu_s / files:,.0f}",
        f"{worst.stats / files:.2f}",
        f"{total.builds:,.0f}",
        f"{worst.peak_bytes / 1e6:.0f}",
        f"{len(kept)}",
        f"{sum(path.stat().st_size for path in kept) / 1e6:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.option("--files", type=int, multiple=True, default=[24_000, 240_000], help="Sizes to try.")
@click.option("--cold-files", default=24_000, help="Up to this size, also start with no indexes.")
@click.option("--ranks", default=2, help="The processes that share a cold start.")
@click.option("--data", type=click.Path(path_type=Path), default=DATA, help="Where to work.")
def main(files: list[int], cold_files: int, ranks: int, data: Path) -> None:
    click.echo(
        "| Files | Start | Time, s | A file, µs | CPU a file, µs | Stats a file | Indexes built "
        "| Peak memory, MB | Files in the store | Its size, MB |\n" + "|---" * 10 + "|"
    )
    data.mkdir(exist_ok=True)
    for count in files:
        with tempfile.TemporaryDirectory(dir=data) as name:
            folder = Path(name).resolve()
            root = folder / "videos"
            items = write_videos(root, count)
            write_shipped(folder / "shipped", items)
            if count <= cold_files:
                click.echo(row(f"cold, {ranks} ranks", root, folder / "kept", count, ranks))
            else:
                write_store(folder / "kept", items)
            click.echo(row("warm", root, folder / "kept", count))
            click.echo(row("shipped, and moved", root, folder / "shipped", count))


if __name__ == "__main__":
    main()
