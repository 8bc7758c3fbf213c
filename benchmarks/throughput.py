"""Real frames a second through gpuload and through ``DataLoader`` + decord."""

import logging
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import torch
from decord_dataset import decord_loader, has_shared_memory
from workloads import DATA, FPS, SHORT_SIDE, SIZE, SMALL, segments_of

from gpuload import Clip, ClipError, ClipSet, VideoLoader
from gpuload.loader.workers import default_threads
from gpuload.pattern import difference

Contender = Callable[[Sequence[Clip]], Iterable[Any]]

_BASELINE = "DataLoader + decord, a reader for each clip"
_REFERENCE = "gpuload, PyAV"
_DALI = "gpuload, DALI on the GPU"
_CHECKED_CLIPS = 16
_SAME_FRAME, _SAME_FRAME_ON_DALI = 1.0, 2.5
"""The most that a frame may differ from the reference's, as a mean over its pixels, of 255."""


def contenders(batch_size: int, workers: int) -> dict[str, Contender]:
    peer = partial(decord_loader, batch_size=batch_size, workers=workers)
    ours = partial(
        VideoLoader,
        fps=FPS,
        short_side=SHORT_SIDE,
        size=SIZE,
        batch_size=batch_size,
        num_workers=workers,
        device="cpu",
        index_dir=False,  # So that every epoch pays for indexing, as the peers' do.
    )
    return {
        _BASELINE: partial(peer, keep_open=False),
        "DataLoader + decord, readers kept open": partial(peer, keep_open=True),
        "gpuload, decord (the CPU default)": ours,
        _REFERENCE: partial(ours, backend="pyav"),
        _DALI: partial(ours, backend="dali", device="cuda"),
    }


def mismatch(loader: Iterable[Any], reference: Iterable[Any], tolerance: float) -> str | None:
    for (video, mask, labels), expected in zip(loader, reference, strict=True):
        if not (mask.cpu().equal(expected[1]) and labels.cpu().equal(expected[2])):
            return "its masks or labels differ"
        if (error := difference(video, expected[0])) > tolerance:
            return f"a frame differs by {error:.1f} of 255"
    return None


def frames_per_second(contender: Contender, clips: Sequence[Clip]) -> float:
    """Time one epoch of a new loader, so that indexing and starting workers count."""
    start = time.perf_counter()
    # On a GPU, reading the mask also waits for the frames.
    frames = sum(int(mask.sum()) for _, mask, _ in contender(clips))
    return frames / (time.perf_counter() - start)


def race(
    field: dict[str, Contender], clips: Sequence[Clip], rounds: int, *, strict: bool
) -> tuple[dict[str, list[float]], list[str]]:
    """Return each contender's rates, and notes on those that cannot run or give other frames."""
    sample, notes = clips[:_CHECKED_CLIPS], []
    expected = list(field[_REFERENCE](sample))
    rates: dict[str, list[float]] = {name: [] for name in field}
    for number in range(rounds):  # Interleaved, so that a noisy minute hurts everyone.
        for name in list(rates):
            try:
                tolerance = _SAME_FRAME_ON_DALI if name == _DALI else _SAME_FRAME
                wrong = None if number else mismatch(field[name](sample), expected, tolerance)
                rates[name].append(frames_per_second(field[name], clips))
            except Exception as error:
                if strict and name != _DALI:
                    raise
                notes.append(f"{name} cannot run: {str(error).strip().splitlines()[-1]}")
                del rates[name]
                continue
            if wrong:
                notes.append(f"{name} does not give the frames of {_REFERENCE}: {wrong}.")
                if strict:
                    raise click.ClickException(notes[-1])
    return rates, notes


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--clips", "count", type=click.IntRange(1), default=192, help="Clips in an epoch.")
@click.option("--rounds", type=click.IntRange(1), default=5, help="Epochs for each contender.")
@click.option("--batch-size", type=click.IntRange(1), default=8)
@click.option("--workers", type=click.IntRange(1), default=default_threads())
@click.option(
    "--videos",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="GPULOAD_BENCH_VIDEOS",
    help="A folder of your own videos. If it is not empty, it replaces the generated video.",
)
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=DATA,
    help="Where the generated video is kept.",
)
def main(
    count: int, rounds: int, batch_size: int, workers: int, videos: Path | None, data: Path
) -> None:
    logging.getLogger("gpuload").setLevel(logging.ERROR)
    field = contenders(batch_size, workers)
    own = videos if videos and any(videos.iterdir()) else None
    try:
        if own:
            clips = segments_of([clip.path for clip in ClipSet.from_folder(own)], count)
        else:
            clips = SMALL.clips(SMALL.video(data), count)
        # On the generated video every contender must agree. On others, decord may well be wrong.
        rates, notes = race(field, clips, rounds, strict=not own)
    except (ClipError, ValueError) as error:
        raise click.ClickException(str(error)) from error

    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    click.echo(
        f"{own or SMALL.name}: {count} clips, batches of {batch_size}, {workers} workers, {gpu}\n"
    )
    click.echo("| loader | frames/s, median | range | ratio |\n|---|---|---|---|")
    for name, values in rates.items():
        median = statistics.median(values)
        ratio = f"{median / statistics.median(rates[_BASELINE]):.2f}" if _BASELINE in rates else ""
        click.echo(f"| {name} | {median:.0f} | {min(values):.0f}-{max(values):.0f} | {ratio} |")
    if not has_shared_memory():
        notes.append(
            "/dev/shm is too small for DataLoader, so its batches went through pipes, which is "
            "slower. For a fair ratio, give `docker run` --shm-size=8g."
        )
    click.echo("\n".join(["", *notes]))


if __name__ == "__main__":
    main()
