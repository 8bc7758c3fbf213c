"""Finding out, by a real decode, whether DALI gets a kind of video right.

Much shows only at the first run, and DALI may convert colour as BT.601 whatever the tag says.
So a tiny clip of that kind goes through the cut and the graph, and must match the CPU's decode.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gpuload._common import pattern
from gpuload.clips import Clip
from gpuload.decode.pyav import PyAVBackend
from gpuload.fetch import Piece, View
from gpuload.index import IndexStore, StreamInfo
from gpuload.index.bitstream import length_size
from gpuload.plan import Window

Matrix = NDArray[np.float32]

_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
"""Of red and blue, by ``AVColorSpace``."""
_BT601 = (0.299, 0.114)
_FRAMES = np.array([0, 1, 5, 10, 11, 22, 23])
"""Sparse, so that pictures are dropped and GOPs are joined, as in a real cut."""
_VIEW = View(Window(50, 10, 40), Window(66, 0, 48), flip_y=True, flip_x=True, transpose=False)


class Kind(NamedTuple):
    codec: str
    pixel_format: str
    colorspace: int
    full_range: bool
    start_codes: bool
    """Its packets are framed as in a transport stream, not as in an MP4."""

    @classmethod
    def of(cls, stream: StreamInfo) -> "Kind":
        start_codes = stream.codec != "vp9" and not length_size(stream)
        pixel_format = stream.pixel_format.replace("yuvj", "yuv")
        return cls(stream.codec, pixel_format, stream.colorspace, stream.full_range, start_codes)


def color_correction(kind: Kind, run: Callable[[Piece, Matrix], torch.Tensor]) -> Matrix | None:
    """Return the RGB matrix that makes ``run`` right for this kind, or ``None`` if none does."""
    tagged = _LUMA_WEIGHTS.get(kind.colorspace, _BT601)
    correction = np.linalg.solve(_to_yuv(*tagged), _to_yuv(*_BT601))
    matrices = [np.eye(3, dtype=np.float32), correction.astype(np.float32)]
    with tempfile.TemporaryDirectory(prefix="gpuload-") as folder:
        piece = _trial_piece(Path(folder), kind)
        pictures = [np.concatenate(part.bands, 1) for part in PyAVBackend().decode([piece])]
        expected = torch.from_numpy(np.concatenate(pictures))[piece.repeats].flip(2, 3)
        errors = [pattern.difference(run(piece, matrix)[0], expected) for matrix in matrices]
    return matrices[int(np.argmin(errors))] if min(errors) <= pattern.TOLERANCE else None


def _trial_piece(folder: Path, kind: Kind) -> Piece:
    path = folder / ("trial.ts" if kind.start_codes else "trial.mp4")
    pattern.write_pattern(
        path,
        kind.codec,
        pixel_format=kind.pixel_format,
        colorspace=kind.colorspace,
        full_range=kind.full_range,
    )
    store = IndexStore(None)
    repeats = np.array([0, *range(len(_FRAMES))])
    return Piece(0, 0, Clip(path), store.file(store.get(path)), _VIEW, _FRAMES, repeats)


def _to_yuv(red: float, blue: float) -> NDArray[np.float64]:
    luma = np.array([red, 1 - red - blue, blue])
    unit = np.eye(3)
    return np.stack([luma, (unit[2] - luma) / (2 - 2 * blue), (unit[0] - luma) / (2 - 2 * red)])
