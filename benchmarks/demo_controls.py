"""Held-out accuracy on the demo's task, with learned glimpses and with ones that cannot move."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import torch
from torch import Tensor, nn

from gpuload import ClipSet
from gpuload.nn import RecurrentAttention
from gpuload.train import demo
from gpuload.train.scoring import accuracy


class Blank(nn.Module):
    """Sees black frames, so it knows only each clip's length."""

    def __init__(self, model: RecurrentAttention) -> None:
        super().__init__()
        self.model = model

    def forward(self, video: Tensor, mask: Tensor, sizes: Tensor) -> Any:
        return self.model(torch.zeros_like(video), mask, sizes)


class Fixed(nn.Module):
    """Takes every glimpse at one place, with all of its scales."""

    def __init__(self, model: RecurrentAttention, x: float, y: float) -> None:
        super().__init__()
        self.model = model
        model._locator.requires_grad_(False)
        self.first_move = torch.tensor([x, y]) / model._location_std

    def forward(self, video: Tensor, mask: Tensor, sizes: Tensor) -> Any:
        noise = torch.zeros(*mask.shape, 1, 2)
        noise[:, 0, 0] = self.first_move
        return self.model(video, mask, sizes, noise=noise.to(video.device))


MODELS: dict[str, Callable[[RecurrentAttention], nn.Module]] = {
    "learned": lambda model: model,
    "blank": Blank,
    "fixed at the centre": partial(Fixed, x=0.0, y=0.0),
    "fixed on the square's path": partial(Fixed, x=0.49, y=0.49),
}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seeds", type=click.IntRange(1), default=3, help="Each has its own videos.")
def main(seeds: int) -> None:
    torch.set_num_threads(1)
    scores: dict[str, list[float]] = {name: [] for name in MODELS}
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as root:
            demo.write_class_folders(Path(root), seed)
            clips = ClipSet.from_folder(root)
            training_clips, held_out_clips = demo.split(clips, seed)
            for name, wrap in MODELS.items():
                training = demo.make_loader(training_clips, seed, training=True, index_dir=False)
                held_out = demo.make_loader(held_out_clips, seed, training=False, index_dir=False)
                model = wrap(demo.make_model(clips, seed))
                model.to(training.describe().device)
                demo.train(model, training, demo.STEPS)
                scores[name].append(accuracy(model, held_out))
    click.echo("| glimpses | held-out accuracy, by seed |\n|---|---|")
    for name, values in scores.items():
        click.echo(f"| {name} | {', '.join(f'{value:.1%}' for value in values)} |")


if __name__ == "__main__":
    main()
