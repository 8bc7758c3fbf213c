"""Held-out accuracy on long clips whose class shows only briefly: in chunks, and thinned.

A grey square drifts over a dark picture, and takes the class's colour for two frames. Both ways of
training get the same model, the same number of steps, and batches of the same shape.
"""

import math
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from numpy.typing import NDArray

from gpuload import Clip, VideoLoader
from gpuload._common.encode import write_video
from gpuload.nn import RecurrentAttention
from gpuload.train.scoring import accuracy
from gpuload.train.trainer import Trainer

_COLOURS = [(230, 40, 40), (40, 230, 40), (40, 40, 230), (230, 230, 40)]
_SIDE, _SQUARE, _SHOWN_FRAMES = 32, 20, 2
_ROWS, _FRAMES_A_STEP = 32, 8
_LOADED_STEPS = 128
"""Whole epochs of at least so many batches are loaded and then repeated, to save time."""


def frames_of(label: int, length: int, rng: np.random.Generator) -> Iterator[NDArray[np.uint8]]:
    shown_from = rng.integers(length - _SHOWN_FRAMES + 1)
    angles = rng.uniform(0, 2 * np.pi, 2) + np.arange(length)[:, None] * rng.uniform(-0.2, 0.2, 2)
    corners = ((_SIDE - _SQUARE) / 2 * (1 + np.sin(angles))).round().astype(int)
    for number, (top, left) in enumerate(corners.tolist()):
        frame = np.full((_SIDE, _SIDE, 3), 20, np.uint8)
        is_shown = 0 <= number - shown_from < _SHOWN_FRAMES
        frame[top : top + _SQUARE, left : left + _SQUARE] = _COLOURS[label] if is_shown else 128
        yield frame


def write_clips(folder: Path, count: int, length: int) -> list[Clip]:
    """The clips are parts of one file. Every frame is a keyframe, so thinning decodes no more."""
    rng, path = np.random.default_rng(0), folder / "clips.mp4"
    labels = [number % len(_COLOURS) for number in range(count)]
    frames = (frame for label in labels for frame in frames_of(label, length, rng))
    write_video(path, frames, fps=1, options={"preset": "ultrafast", "g": "1", "crf": "18"})
    return [Clip(path, n * length, (n + 1) * length, label=label) for n, label in enumerate(labels)]


def load(clips: list[Clip], **options: Any) -> VideoLoader:
    options.update(batch_size=_ROWS, backend="pyav", num_workers=0, index_dir=False)
    return VideoLoader(clips, **options)


def trained(loader: VideoLoader, memory: int | None, steps: int, seed: int) -> RecurrentAttention:
    torch.manual_seed(seed)
    model = RecurrentAttention(len(_COLOURS), glimpse_size=4, hidden_size=64, memory_frames=memory)
    model.to(loader.describe().device)
    epochs = math.ceil(min(steps, _LOADED_STEPS) / len(loader))
    batches = islice(cycle([batch for _ in range(epochs) for batch in loader]), steps)
    trainer = Trainer(model, loader, steps, normalizer=_ROWS)
    for _ in trainer.train_on(batches, "Training", steps):
        pass
    return model.eval()


@torch.no_grad()
def accuracy_over_views(model: RecurrentAttention, clips: list[Clip], views: int) -> float:
    """Average the probabilities of thinned views that together hold every frame."""
    right = 0
    for batch in load(clips, num_frames=_FRAMES_A_STEP, views=views):
        chances = model(batch.video, batch.mask).logits.softmax(1).unflatten(0, (-1, views))
        assert isinstance(batch.labels, torch.Tensor)
        right += int((chances.mean(1).argmax(1) == batch.labels[::views]).sum())
    return right / len(clips)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seeds", type=click.IntRange(1), default=3, help="Of the weights, order and gaze.")
@click.option("--clips", type=click.IntRange(4), default=256, help="To train on, and to test on.")
@click.option("--chunks", type=click.IntRange(1), default=8, help="In a clip, of 8 frames each.")
@click.option("--steps", type=click.IntRange(1), default=1500, help="For each way of training.")
def main(seeds: int, clips: int, chunks: int, steps: int) -> None:
    torch.set_num_threads(1)
    click.echo(
        f"| Seed | In chunks | Thinned | Thinned, tested on {chunks} views "
        "| Thinned, tested in chunks | In chunks, without `memory_frames` |\n" + "|---" * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        length = chunks * _FRAMES_A_STEP
        every = write_clips(Path(folder), 2 * clips, length)
        training, held_out = every[:clips], every[clips:]
        in_chunks = list(load(held_out, chunk_frames=_FRAMES_A_STEP))
        thinly = list(load(held_out, num_frames=_FRAMES_A_STEP))
        for seed in range(seeds):
            shuffled = partial(load, training, shuffle=True, seed=seed)
            chunked = trained(shuffled(chunk_frames=_FRAMES_A_STEP), length, steps, seed)
            forgetful = trained(shuffled(chunk_frames=_FRAMES_A_STEP), None, steps, seed)
            thinning = shuffled(num_frames=_FRAMES_A_STEP, temporal="random")
            thinned = trained(thinning, length, steps, seed)
            scores = [
                accuracy(chunked, in_chunks),
                accuracy(thinned, thinly),
                accuracy_over_views(thinned, held_out, chunks),
                accuracy(thinned, in_chunks),
                accuracy(forgetful, in_chunks),
            ]
            click.echo(f"| {seed} | {' | '.join(f'{score:.1%}' for score in scores)} |")


if __name__ == "__main__":
    main()
