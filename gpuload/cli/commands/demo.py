"""``gpuload demo``: from video files to a trained model."""

import tempfile
import time
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch

from gpuload.cli import synthetic
from gpuload.cli.training import accuracy, train
from gpuload.clips import Clip, ClipSet
from gpuload.loader import VideoLoader
from gpuload.nn import RecurrentAttention

STEPS = 400
VIDEOS_A_CLASS = 250
_HELD_OUT_SHARE = 0.2


@click.command(
    "demo", epilog="\b\nExamples:\n  gpuload demo\n  gpuload demo my_videos --steps 1000"
)
@click.argument(
    "folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--steps", type=click.IntRange(1), default=STEPS, help="Batches to train on.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="For all randomness.")
def command(folder: Path | None, steps: int, seed: int) -> None:
    """Train a small attention model through the loader, and test it.

    FOLDER holds one folder of videos for each class. A fifth of each class is held out. Without
    FOLDER, the demo encodes videos of its own, and deletes them at the end.
    """
    torch.set_num_threads(1)  # The model is tiny, and the other cores are decoding.
    if folder is not None:
        _run(folder, steps, seed, keep_indexes=True)
        return
    with tempfile.TemporaryDirectory(prefix="gpuload-demo-") as root:
        synthetic.write_class_folders(Path(root), videos_a_class=VIDEOS_A_CLASS, seed=seed)
        _run(Path(root), steps, seed, keep_indexes=False)


def make_loaders(
    clips: ClipSet, seed: int, *, keep_indexes: bool
) -> tuple[VideoLoader, VideoLoader]:
    """Return loaders for training and for the held-out clips."""
    training, held_out = _split(clips, seed)
    loader = partial(
        VideoLoader,
        fps=synthetic.FPS,
        max_frames=2 * synthetic.FPS,
        overlong="crop",
        size=synthetic.SIDE,
        batch_size=32,
        seed=seed,
        index_dir=None if keep_indexes else False,
    )
    return loader(training, shuffle=True, temporal="random", flip=0.5), loader(held_out)


def make_model(clips: ClipSet, seed: int) -> RecurrentAttention:
    torch.manual_seed(seed)
    return RecurrentAttention(clips.num_classes, glimpse_size=8, scales=4, hidden_size=128)


def _run(folder: Path, steps: int, seed: int, *, keep_indexes: bool) -> None:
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


def _read_classes(folder: Path) -> ClipSet:
    try:
        clips = ClipSet.from_folder(folder)
    except ValueError as error:
        raise click.ClickException(str(error)) from error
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
