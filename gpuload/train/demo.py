"""The demo's videos, loaders, model and training, which the benchmarks use too.

A textured square drifts round a black picture, and the texture is the class. Every texture has the
same mean and is one pixel fine, so a glimpse's blurred patches show where the square is, and only
its sharp patch shows which it is. The model has to move to find out.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gpuload._common.encode import write_video
from gpuload._common.progress import progress
from gpuload.clips import Clip
from gpuload.clipset import ClipSet
from gpuload.loader import VideoLoader
from gpuload.nn import RecurrentAttention
from gpuload.train.trainer import Trainer

STEPS = 400
GLIMPSE_SIZE = 8

_VIDEOS_A_CLASS = 250
_HELD_OUT_SHARE = 0.2
_FPS = 8
_SIDE, _SQUARE = 64, 20
_FEWEST_FRAMES, _MOST_FRAMES = 4, 12
_FASTEST_TURN = 0.06  # This is in radians a frame.
_Y, _X = np.indices((_SQUARE, _SQUARE))
_TEXTURES = {
    "checks": 28 + 200 * ((_X + _Y) % 2),
    "columns": 28 + 200 * (_X % 2),
    "plain": np.full_like(_X, 128),
    "rows": 28 + 200 * (_Y % 2),
}


def write_class_folders(root: Path, seed: int) -> None:
    """Write H.264 files as ``root/class name/number.mp4``."""
    rng = np.random.default_rng(seed)
    paths = [root / name / f"{n:04}.mp4" for name in _TEXTURES for n in range(_VIDEOS_A_CLASS)]
    for path in progress(paths, "Encoding", "video"):
        path.parent.mkdir(parents=True, exist_ok=True)
        frames = _frames(_TEXTURES[path.parent.name], rng)
        write_video(path, frames, fps=_FPS, options={"preset": "veryfast", "crf": "12"})


def _frames(texture: NDArray[np.integer], rng: np.random.Generator) -> Iterator[NDArray[np.uint8]]:
    start, turn = rng.uniform(0, 2 * np.pi), rng.uniform(-_FASTEST_TURN, _FASTEST_TURN)
    radius = (_SIDE - _SQUARE) / 2
    for angle in start + turn * np.arange(rng.integers(_FEWEST_FRAMES, _MOST_FRAMES + 1)):
        top, left = round(radius * (1 + np.sin(angle))), round(radius * (1 + np.cos(angle)))
        frame = np.zeros((_SIDE, _SIDE, 3), np.uint8)
        frame[top : top + _SQUARE, left : left + _SQUARE] = texture[:, :, None]
        yield frame


def split(clips: ClipSet, seed: int) -> tuple[list[Clip], list[Clip]]:
    """Return ``(training, held_out)``. Each class of two clips or more has some held out."""
    by_class = defaultdict(list)
    for number in np.random.default_rng(seed).permutation(len(clips)).tolist():
        by_class[clips[number].label].append(clips[number])
    training, held_out = [], []
    for members in by_class.values():
        count = max(1, round(len(members) * _HELD_OUT_SHARE)) if len(members) > 1 else 0
        held_out += members[:count]
        training += members[count:]
    return training, held_out


def make_loader(clips: list[Clip], seed: int, *, training: bool, **options: Any) -> VideoLoader:
    if training:
        options.update(shuffle=True, temporal="random", flip=0.5)
    options.update(fps=_FPS, max_frames=2 * _FPS, overlong="crop", size=_SIDE, batch_size=32)
    return VideoLoader(clips, seed=seed, **options)


def make_model(clips: ClipSet, seed: int) -> RecurrentAttention:
    torch.manual_seed(seed)
    return RecurrentAttention(
        clips.num_classes, glimpse_size=GLIMPSE_SIZE, scales=4, hidden_size=128
    )


def train(model: torch.nn.Module, loader: VideoLoader, steps: int) -> None:
    """Take ``steps`` batches, over as many epochs as that needs."""
    batches = islice(chain.from_iterable(repeat(loader)), steps)
    for _ in Trainer(model, loader, steps).train_on(batches, "Training", steps):
        pass
