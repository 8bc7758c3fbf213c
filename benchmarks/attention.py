"""Errors on videos of digits among clutter, with learned glimpses and with random ones."""

import random
import tempfile
from pathlib import Path
from typing import Any

import click
import digits
import torch
from torch import Tensor, nn

from gpuload import Batch, VideoLoader
from gpuload._common.progress import progress
from gpuload.nn import RecurrentAttention
from gpuload.train.scoring import accuracy

_BATCH_SIZE = 64
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.05
_LOCATION_STD = 0.2


class RandomGaze(nn.Module):
    """Takes every glimpse at a uniformly random place, in training and in evaluation."""

    def __init__(self, model: RecurrentAttention) -> None:
        super().__init__()
        self.model = model
        model._locator.requires_grad_(False)  # It stays zero, so the noise alone moves the gaze.

    def forward(self, video: Tensor, mask: Tensor, sizes: Tensor) -> Any:
        places = torch.empty(*mask.shape, 1, 2, device=video.device).uniform_(-1, 1)
        moves = places.diff(dim=1, prepend=torch.zeros_like(places[:, :1]))
        return self.model(video, mask, sizes, noise=moves / self.model._location_std)


def make_model(seed: int) -> RecurrentAttention:
    torch.manual_seed(seed)
    return RecurrentAttention(
        10, glimpse_size=12, scales=3, hidden_size=128, location_std=_LOCATION_STD
    )


def load(part: digits.Digits, videos_a_digit: int, seed: int) -> list[Batch]:
    """Write H.264 files, and decode them once."""
    with tempfile.TemporaryDirectory() as root:
        clips = digits.write_clips(Path(root) / "videos", part, videos_a_digit, seed)
        with VideoLoader(
            clips, batch_size=_BATCH_SIZE, shuffle=True, group_by_length=True, index_dir=False
        ) as loader:
            return list(progress(loader, "Decoding", "batch"))


def train(model: nn.Module, batches: list[Batch], epochs: int, seed: int) -> None:
    rng = random.Random(seed)
    order = [batch for _ in range(epochs) for batch in rng.sample(batches, len(batches))]
    optimizer = torch.optim.AdamW(
        model.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(20 * (step + 1) / len(order), 1 - step / len(order))
    )
    for batch in progress(order, "Training", "batch"):
        optimizer.zero_grad()
        model(batch.video, batch.mask, batch.sizes).loss(batch.labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seeds", type=click.IntRange(1), default=3, help="For weights, order and gaze.")
@click.option("--epochs", type=click.IntRange(1), default=10, help="For each model.")
@click.option("--videos", type=click.IntRange(1), default=4, help="Of each digit.")
@click.option(
    "--part", type=click.Choice(["test", "validation"]), default="test", help="Tune on validation."
)
def main(seeds: int, epochs: int, videos: int, part: str) -> None:
    torch.set_num_threads(1)
    parts = digits.split(digits.read())
    training, held_out = load(parts["training"], videos, seed=0), load(parts[part], videos, seed=1)
    click.echo(f"| seed | {part} error, learned glimpses | random glimpses | ratio |")
    click.echo("|---|---|---|---|")
    for seed in range(seeds):
        errors = []
        for is_control in (False, True):
            model = RandomGaze(make_model(seed)) if is_control else make_model(seed)
            model.to(training[0].video.device)
            train(model, training, epochs, seed)
            errors.append(1 - accuracy(model, held_out))
        learned, control = errors
        ratio = f"{learned / control:.2f}" if control else ""
        click.echo(f"| {seed} | {learned:.1%} | {control:.1%} | {ratio} |")


if __name__ == "__main__":
    main()
