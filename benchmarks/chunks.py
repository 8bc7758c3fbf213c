"""Clips in chunks: padding, the packets that are decoded, and memory as clips grow longer."""

import multiprocessing
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import usage
from workloads import DATA, FPS, SIZE, SMALL, WORKLOADS, Workload, segments

from gpuload import ArrayLoader, Clip, VideoLoader
from gpuload.fetch.read_ahead import Wait
from gpuload.fetch.types import Cut
from gpuload.loader.video.decoding import Decoding, Report

_ROWS, _CHUNKS, _EPIC_CLIPS = 32, (8, 32), 9668
_LONG_GOP = replace(
    SMALL,
    name="small-gop-250",
    options=SMALL.options | {"g": "250", "x264-params": "scenecut=0"},
    loop_frames=250,
)


def epic_lengths_s(count: int) -> list[float]:
    clips = segments([(Path("any.mp4"), 1e9)] * count)
    lengths_s = [(clip.end_s or 0) - clip.start_s for clip in clips]
    np.random.default_rng(0).shuffle(lengths_s)
    return lengths_s


def padding_rows(lengths_s: list[float]) -> Iterator[str]:
    """Both loaders share one planner, so arrays of the right lengths serve."""
    arrays = [np.empty((int(np.ceil(s * FPS)), 1), np.uint8) for s in lengths_s]
    for frames in _CHUNKS:
        options: dict[str, Any] = {"chunk_frames": frames, "batch_size": _ROWS, "device": "cpu"}
        loaders = [
            ArrayLoader(arrays, shuffle=shuffle, rank=0, world_size=ranks, **options)
            for shuffle, ranks in [(True, 1), (False, 1), (True, 8)]
        ]
        yield f"{frames} | " + " | ".join(f"{x.describe().padding_share:.1%}" for x in loaders)


def count_packets(clips: list[Clip], **options: Any) -> int:
    """Run a loader, but count the packets that reach a decoder in place of decoding them."""
    counts: list[int] = []

    def count(_: Decoding, backend: object, fetches: Mapping[Cut, Wait]) -> Report:
        for cut, wait in fetches.items():
            fetched = wait()
            assert fetched is not None, "The benchmark's video could not be read."
            counts.extend(len(run.whole().packets) for run in fetched.tasks[cut].runs)
        return Report()

    with patch.object(Decoding, "run", count):
        for _ in VideoLoader(
            clips, fps=FPS, size=SIZE, device="cpu", backend="pyav", shuffle=True, **options
        ):
            pass
    return sum(counts)


def packet_rows(workload: Workload, folder: Path) -> Iterator[str]:
    video, third_s = workload.video(folder), min(workload.duration_s / 3, 30)
    kinds = {
        "EPIC's lengths": workload.clips(video, workload.duration_s // 5 + 1),
        f"{third_s:g} s": [Clip(video, n * third_s + 0.3, (n + 1) * third_s) for n in range(3)],
    }
    for title, clips in kinds.items():
        whole = count_packets(clips, batch_size=8)
        settings = [(8, 2), (32, 2), (8, 0), (8, 16)]
        chunked = [
            count_packets(clips, chunk_frames=n, prefetch=ahead, batch_size=8)
            for n, ahead in settings
        ]
        ratios = " | ".join(f"{count / whole:.2f}" for count in chunked)
        yield f"`{workload.name}` | {title} | {whole:,} | {ratios}"


def peak_memory(clips: list[Clip], options: dict[str, Any]) -> str:
    """Return the most that its processes have grown by at any batch of an epoch, in MB."""
    loader = VideoLoader(clips, fps=FPS, size=SIZE, batch_size=2, device="cpu", **options)
    len(loader)
    idle = usage.memory_bytes()
    return f"{max(usage.memory_bytes() - idle for _ in loader) / 1e6:,.0f}"


def memory_rows(video: Path, shortest_s: float) -> Iterator[str]:
    for times in (1, 10, 100):
        length_s, peaks = shortest_s * times, []
        clips = [Clip(video, n * length_s, (n + 1) * length_s) for n in range(max(40 // times, 2))]
        for options in ({"chunk_frames": 8}, {}):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                peaks.append(child.submit(peak_memory, clips, options).result())
        yield f"{length_s:g} s | {' | '.join(peaks)}"


def _table(heading: str, rows: Iterator[str]) -> None:
    click.echo(f"\n| {heading} |\n" + "|---" * len(heading.split("|")) + "|")
    for row in rows:
        click.echo(f"| {row} |")


@click.command(help=__doc__)
@click.option(
    "--durations",
    type=click.Path(exists=True, dir_okay=False),
    help="A file of clips' seconds, one a line, in place of a fit to EPIC's.",
)
@click.option("--tiny", is_flag=True, help="Only show that it runs.")
def main(durations: str | None, tiny: bool) -> None:
    lengths_s = np.loadtxt(durations).tolist() if durations else epic_lengths_s(_EPIC_CLIPS)
    _table("Chunk | Padding, shuffled | In order | Shuffled, on 8 ranks", padding_rows(lengths_s))
    workloads = [SMALL.tiny()] if tiny else [SMALL, WORKLOADS["hd-b"], _LONG_GOP]
    _table(
        "Video | Clips | Packets, whole | Chunks of 8 | Of 32 | 8, prefetch 0 | 8, prefetch 16",
        (row for workload in workloads for row in packet_rows(workload, DATA)),
    )
    _table(
        "Clips of | Peak in chunks of 8, MB | Whole, MB",
        memory_rows(workloads[0].video(DATA), 0.02 if tiny else 3),
    )


if __name__ == "__main__":
    main()
