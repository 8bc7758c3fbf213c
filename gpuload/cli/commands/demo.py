"""``gpuload demo``: from video files to a trained model."""

import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import click
import torch

from gpuload.cli.drawing import sheet
from gpuload.cli.drawing.glimpses import draw_glimpses
from gpuload.cli.flags import FOLDER, POSITIVE
from gpuload.cli.loading import loading_options
from gpuload.cli.terminal import echo
from gpuload.clipset import ClipSet
from gpuload.sources.locations import Location
from gpuload.train import demo
from gpuload.train.scoring import accuracy

_EXAMPLES = """\b
Examples:
  gpuload demo --picture glimpses.png
  gpuload demo my_videos --steps 1000
"""


@click.command("demo", epilog=_EXAMPLES)
@click.argument("folder", required=False, type=FOLDER)
@click.option("--steps", type=POSITIVE, default=demo.STEPS, help="Batches to train on.")
@click.option(
    "--picture", type=sheet.picture_path, metavar="FILE", help="Draw where the model looks."
)
@loading_options("seed")
def command(
    folder: Location | None, steps: int, picture: Path | None, loading: dict[str, int]
) -> None:
    """Train a small attention model through the loader, and test it.

    FOLDER holds one folder of videos for each class. A fifth of each class is held out. Without
    FOLDER, the demo encodes videos of its own, and deletes them at the end.
    """
    seed = loading["seed"]
    torch.set_num_threads(1)  # The model is tiny, and the other cores are decoding.
    if folder is not None:
        _train_and_test(folder, steps, seed, picture)
        return
    with tempfile.TemporaryDirectory(prefix="gpuload-demo-") as root:
        demo.write_class_folders(Path(root), seed)
        _train_and_test(Path(root), steps, seed, picture, index_dir=False)


def _train_and_test(
    folder: Location, steps: int, seed: int, picture: Path | None, **loading: Any
) -> None:
    clips = ClipSet.from_folder(folder)
    counts = Counter(clip.label for clip in clips)
    if len(counts) < 2 or max(counts.values()) < 2:
        raise click.ClickException(
            f"{folder} needs two or more class folders, one of them with two or more videos, "
            f"as in {folder / 'cats' / '1.mp4'}."
        )
    training_clips, held_out_clips = demo.split(clips, seed)
    training = demo.make_loader(training_clips, seed, training=True, **loading)
    held_out = demo.make_loader(held_out_clips, seed, training=False, **loading)
    # Both are indexed now, so that a bad file is reported before the training, not after it.
    trained_on, tested_on = training.describe(), held_out.describe()
    echo(f"Training on {trained_on.clips} videos in {len(clips.classes)} classes.")
    model = demo.make_model(clips, seed).to(trained_on.device)
    start = time.perf_counter()
    with training:
        demo.train(model, training, steps)
    rate = training.stats().frames / (time.perf_counter() - start)

    backends = Counter(trained_on.backends) + Counter(tested_on.backends)
    echo(
        f"Held-out accuracy: {accuracy(model, held_out):.1%} of {tested_on.clips} videos "
        f"(guessing gives {max(counts.values()) / len(clips):.0%})\n"
        f"Speed: {rate:,.0f} frames/s, decoding and training together\n"
        f"Backend: {', '.join(name for name, _ in backends.most_common())} "
        f"(batches on {trained_on.device})"
    )
    if picture is not None:
        one_a_class = {clip.label: clip for clip in held_out_clips}
        shown = list(one_a_class.values())[: sheet.MOST_ROWS]
        (batch,) = demo.make_loader(shown, seed, training=False, backend="pyav", **loading)
        draw_glimpses(model, batch, clips.classes, demo.GLIMPSE_SIZE).save(picture)
        echo(f"The glimpses are in {picture}.")
