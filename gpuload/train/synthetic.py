"""The demo's videos: a textured square drifts round a black picture, and the texture is the class.

Every texture has the same mean and is one pixel fine, so a glimpse's blurred patches show where
the square is, and only its sharp patch shows which it is. The model has to move to find out.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpuload._common.encode import write_video
from gpuload._common.progress import progress

FPS = 8
SIDE = 64

_SQUARE = 20
_FEWEST_FRAMES, _MOST_FRAMES = 4, 12
_FASTEST_TURN = 0.06  # Radians a frame.
_Y, _X = np.indices((_SQUARE, _SQUARE))
_TEXTURES = {
    "checks": 28 + 200 * ((_X + _Y) % 2),
    "columns": 28 + 200 * (_X % 2),
    "plain": np.full_like(_X, 128),
    "rows": 28 + 200 * (_Y % 2),
}


def write_class_folders(root: Path, *, videos_a_class: int, seed: int) -> None:
    """Write H.264 files as ``root/class name/number.mp4``."""
    rng = np.random.default_rng(seed)
    paths = [root / name / f"{n:04}.mp4" for name in _TEXTURES for n in range(videos_a_class)]
    for path in progress(paths, "Encoding", "video"):
        path.parent.mkdir(parents=True, exist_ok=True)
        frames = _frames(_TEXTURES[path.parent.name], rng)
        write_video(path, frames, fps=FPS, options={"preset": "veryfast", "crf": "12"})


def _frames(texture: NDArray[np.integer], rng: np.random.Generator) -> Iterator[NDArray[np.uint8]]:
    start, turn = rng.uniform(0, 2 * np.pi), rng.uniform(-_FASTEST_TURN, _FASTEST_TURN)
    radius = (SIDE - _SQUARE) / 2
    for angle in start + turn * np.arange(rng.integers(_FEWEST_FRAMES, _MOST_FRAMES + 1)):
        top, left = round(radius * (1 + np.sin(angle))), round(radius * (1 + np.cos(angle)))
        frame = np.zeros((SIDE, SIDE, 3), np.uint8)
        frame[top : top + _SQUARE, left : left + _SQUARE] = texture[:, :, None]
        yield frame
