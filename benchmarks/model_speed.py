"""The default model's training speed at batch sizes 1 and 32, on batches already loaded."""

import statistics
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import torch
from workloads import DATA, FPS, SIZE, SMALL

from gpuload import Batch, VideoLoader
from gpuload.nn import RecurrentAttention

_CLASSES = 10
_BASELINE = "batch_size=1"
_BATCHINGS = {
    _BASELINE: (1, False),
    "batch_size=32": (32, False),
    "batch_size=32, group_by_length=True": (32, True),
}


def frames_a_second(batches: list[Batch]) -> float:
    """One epoch of a new model: forward, backward and Adam's step. Padding does not count."""
    device = batches[0].video.device
    torch.manual_seed(0)
    model = RecurrentAttention(_CLASSES).to(device)
    optimizer = torch.optim.Adam(model.parameters())

    def train(batches: list[Batch]) -> None:
        for batch in batches:
            optimizer.zero_grad()
            model(batch.video, batch.mask, batch.sizes).loss(batch.labels).backward()
            optimizer.step()
        if device.type == "cuda":
            torch.cuda.synchronize()

    train(batches[:1])  # Adam allocates its state at the first step.
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    start = clock()
    train(batches)
    return sum(int(batch.lengths.sum()) for batch in batches) / (clock() - start)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--clips", type=click.IntRange(1), default=128, help="In an epoch.")
@click.option("--max-frames", type=click.IntRange(1), default=64, help="Bounds the memory.")
@click.option("--rounds", type=click.IntRange(1), default=5, help="Epochs of each batching.")
@click.option("--data", type=click.Path(path_type=Path), default=DATA, help="Keeps the video.")
def main(clips: int, max_frames: int, rounds: int, data: Path) -> None:
    torch.set_num_threads(1)  # So that CPU time is the time that a quiet machine would take.
    segments = [
        replace(clip, label=number % _CLASSES)
        for number, clip in enumerate(SMALL.clips(SMALL.video(data), clips))
    ]
    loader = partial(VideoLoader, segments, fps=FPS, size=SIZE, max_frames=max_frames, shuffle=True)
    loaded = {
        name: list(loader(batch_size=size, group_by_length=grouped))
        for name, (size, grouped) in _BATCHINGS.items()
    }
    lengths = [int(batch.lengths) for batch in loaded[_BASELINE]]
    click.echo(
        f"{clips} clips of {min(lengths)} to {max(lengths)} frames, {sum(lengths):,} in all, "
        f"on {loaded[_BASELINE][0].video.device}"
    )
    rates: dict[str, list[float]] = {name: [] for name in loaded}
    for _ in range(rounds):
        for name, batches in loaded.items():
            rates[name].append(frames_a_second(batches))

    click.echo("| batching | padding | frames/s, median | range | ratio |\n|---|---|---|---|---|")
    for name, values in rates.items():
        padding = 1 - sum(lengths) / sum(batch.mask.numel() for batch in loaded[name])
        median = statistics.median(values)
        click.echo(
            f"| {name} | {padding:.0%} | {median:.0f} | {min(values):.0f}-{max(values):.0f} "
            f"| {median / statistics.median(rates[_BASELINE]):.1f} |"
        )


if __name__ == "__main__":
    main()
