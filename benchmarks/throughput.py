"""Real frames a second through gpuload and through ``DataLoader`` + decord."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
from decord_dataset import decord_loader
from workloads import DATA, FPS, SHORT_SIDE, SIZE, SMALL

from gpuload import Clip, VideoLoader
from gpuload.loader.workers import default_threads

Contender = Callable[[Sequence[Clip]], Iterable[Any]]

_BASELINE = "DataLoader + decord, a reader for each clip"
_CHECKED_CLIPS = 16
_SAME_FRAME = 1.0
"""The most that a frame may differ from the baseline's, as a mean over its pixels, of 255."""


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
        "gpuload, decord (the CPU default)": partial(ours, backend="decord"),
        "gpuload, pyav": partial(ours, backend="pyav"),
    }


def check_same_frames(name: str, loader: Iterable[Any], baseline: Iterable[Any]) -> None:
    for (video, mask, labels), expected in zip(loader, baseline, strict=True):
        if not (mask.equal(expected[1]) and labels.equal(expected[2])):
            raise click.ClickException(f"{name}: its masks or labels are not the baseline's.")
        error = (video[mask].float() - expected[0][mask]).abs().mean(dim=(1, 2, 3)).max()
        if error > _SAME_FRAME:
            raise click.ClickException(
                f"{name}: a frame differs from the baseline's by {error:.1f}."
            )


def frames_per_second(contender: Contender, clips: Sequence[Clip]) -> float:
    """Time one epoch of a new loader, so that indexing and starting workers count."""
    start = time.perf_counter()
    frames = sum(int(mask.sum()) for _, mask, _ in contender(clips))
    return frames / (time.perf_counter() - start)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--clips", "count", type=click.IntRange(1), default=192, help="Clips in an epoch.")
@click.option("--rounds", type=click.IntRange(1), default=5, help="Epochs for each contender.")
@click.option("--batch-size", type=click.IntRange(1), default=8)
@click.option("--workers", type=click.IntRange(1), default=default_threads())
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=DATA,
    help="Where the generated video is kept.",
)
def main(count: int, rounds: int, batch_size: int, workers: int, data: Path) -> None:
    clips = SMALL.clips(SMALL.video(data), count)
    field = contenders(batch_size, workers)
    sample = clips[:_CHECKED_CLIPS]
    expected = list(field[_BASELINE](sample))
    for name, contender in field.items():
        check_same_frames(name, contender(sample), expected)

    rates: dict[str, list[float]] = {name: [] for name in field}
    for _ in range(rounds):  # Interleaved, so that a noisy minute hurts everyone.
        for name, contender in field.items():
            rates[name].append(frames_per_second(contender, clips))

    click.echo(f"{SMALL.name}: {count} clips, batches of {batch_size}, {workers} workers\n")
    click.echo("| loader | frames/s, median | range | ratio |\n|---|---|---|---|")
    for name, values in rates.items():
        median = statistics.median(values)
        ratio = median / statistics.median(rates[_BASELINE])
        click.echo(f"| {name} | {median:.0f} | {min(values):.0f}-{max(values):.0f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
