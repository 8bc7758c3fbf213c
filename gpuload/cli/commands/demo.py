"""``gpuload demo``: from video files to a trained model."""

import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

from gpuload.cli.drawing import sheet
from gpuload.cli.drawing.glimpses import draw_glimpses
from gpuload.cli.flags import FOLDER, POSITIVE
from gpuload.cli.loading import loading_options
from gpuload.clips import Clip
from gpuload.clipset import ClipSet
from gpuload.loader import VideoLoader
from gpuload.nn import RecurrentAttention
from gpuload.train import synthetic
from gpuload.train.trainer import accuracy, train

STEPS = 400
VIDEOS_A_CLASS = 250
_HELD_OUT_SHARE = 0.2
_GLIMPSE_SIZE = 8
_EXAMPLES = """\b
Examples:
  gpuload demo --picture glimpses.png
  gpuload demo my_videos --steps 1000
"""


@click.command("demo", epilog=_EXAMPLES)
@click.argument("folder", required=False, type=FOLDER)
@click.option("--steps", type=POSITIVE, default=STEPS, help="Batches to train on.")
@click.option(
    "--picture", type=sheet.picture_path, metavar="FILE", help="Draw where the model looks."
)
@loading_options("seed")
def command(folder: Path | None, steps: int, picture: Path | None, loading: dict[str, int]) -> None:
    """Train a small attention model through the loader, and test it.

    FOLDER holds one folder of videos for each class. A fifth of each class is held out. Without
    FOLDER, the demo encodes videos of its own, and deletes them at the end.
    """
    seed = loading["seed"]
    torch.set_num_threads(1)  # The model is tiny, and the other cores are decoding.
    if folder is not None:
        _run(folder, steps, seed, picture, keep_indexes=True)
        return
    with tempfile.TemporaryDirectory(prefix="gpuload-demo-") as root:
        synthetic.write_class_folders(Path(root), videos_a_class=VIDEOS_A_CLASS, seed=seed)
        _run(Path(root), steps, seed, picture, keep_indexes=False)


def make_loaders(
    clips: ClipSet, seed: int, *, keep_indexes: bool
) -> tuple[VideoLoader, VideoLoader]:
    """Return loaders for training and for the held-out clips."""
    training, held_out = _split(clips, seed)
    return (
        _loader(training, seed, keep_indexes, shuffle=True, temporal="random", flip=0.5),
        _loader(held_out, seed, keep_indexes),
    )


def _loader(clips: list[Clip], seed: int, keep_indexes: bool, **options: Any) -> VideoLoader:
    return VideoLoader(
        clips,
        fps=synthetic.FPS,
        max_frames=2 * synthetic.FPS,
        overlong="crop",
        size=synthetic.SIDE,
        batch_size=32,
        seed=seed,
        index_dir=None if keep_indexes else False,
        **options,
    )


def make_model(clips: ClipSet, seed: int) -> RecurrentAttention:
    torch.manual_seed(seed)
    return RecurrentAttention(
        clips.num_classes, glimpse_size=_GLIMPSE_SIZE, scales=4, hidden_size=128
    )


def _run(folder: Path, steps: int, seed: int, picture: Path | None, *, keep_indexes: bool) -> None:
    clips = _read_classes(folder)
    training, held_out = make_loaders(clips, seed, keep_indexes=keep_indexes)
    # Both are indexed now, so that a bad file is reported before the training, not after it.
    trained_on, tested_on = training.describe(), held_out.describe()
    click.echo(f"Training on {trained_on.clips} videos in {len(clips.classes)} classes.")
    model = make_model(clips, seed).to(trained_on.device)
    start = time.perf_counter()
    with training:
        train(model, training, steps)
    rate = training.stats().frames / (time.perf_counter() - start)

    commonest = max(Counter(clip.label for clip in clips).values()) / len(clips)
    backends = Counter(trained_on.backends) + Counter(tested_on.backends)
    click.echo(
        f"Held-out accuracy: {accuracy(model, held_out):.1%} of {tested_on.clips} videos "
        f"(guessing gives {commonest:.0%})\n"
        f"Speed: {rate:,.0f} frames/s, decoding and training together\n"
        f"Backend: {', '.join(name for name, _ in backends.most_common())} "
        f"(batches on {trained_on.device})"
    )
    if picture is not None:
        _, unseen = _split(clips, seed)
        one_a_class = list({clip.label: clip for clip in unseen}.values())[: sheet.MOST_ROWS]
        (batch,) = _loader(one_a_class, seed, keep_indexes, backend="pyav")
        draw_glimpses(model, batch, clips.classes, _GLIMPSE_SIZE).save(picture)
        click.echo(f"The glimpses are in {picture}.")


def _read_classes(folder: Path) -> ClipSet:
    clips = ClipSet.from_folder(folder)
    counts = Counter(clip.label for clip in clips)
    if len(counts) < 2 or max(counts.values()) < 2:
        raise click.ClickException(
            f"{folder} needs two or more class folders, one of them with two or more videos, "
            f"as in {folder / 'cats' / '1.mp4'}."
        )
    return clips


def _split(clips: ClipSet, seed: int) -> tuple[list[Clip], list[Clip]]:
    """Hold out a share of each class: at least one clip, unless it is the only one."""
    by_class = defaultdict(list)
    for position in np.random.default_rng(seed).permutation(len(clips)).tolist():
        by_class[clips[position].label].append(clips[position])
    training, held_out = [], []
    for members in by_class.values():
        count = max(1, round(len(members) * _HELD_OUT_SHARE)) if len(members) > 1 else 0
        held_out += members[:count]
        training += members[count:]
    return training, held_out
