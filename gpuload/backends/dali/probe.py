"""Finding out, by a real decode, whether DALI gets a kind of video right.

A missing NVDEC library shows only at the first run, and DALI may convert colour as BT.601
whatever the tag says. So a tiny clip of known colours goes through the graph first.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gpuload.clips import Clip
from gpuload.cut import Piece, View
from gpuload.encode import write_video
from gpuload.index import IndexStore
from gpuload.plan import Window

Matrix = NDArray[np.float32]

_ENCODERS = {
    "h264": ("libx264", {"crf": "10"}),
    "hevc": ("libx265", {"x265-params": "crf=10:log-level=none:pools=none"}),
    "vp9": ("libvpx-vp9", {"lossless": "1", "deadline": "realtime"}),
}
_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
"""Of red and blue, by ``AVColorSpace``."""
_BT601 = (0.299, 0.114)
_COLORS = np.array([(200, 60, 60), (60, 200, 60), (60, 60, 200), (8, 8, 8), (247,) * 3], np.uint8)
_SIDE = 256  # NVDEC has a least size.
_TOLERANCE = 5


class Kind(NamedTuple):
    codec: str
    colorspace: int
    full_range: bool


def color_correction(kind: Kind, run: Callable[[Piece, Matrix], torch.Tensor]) -> Matrix | None:
    """Return the RGB matrix that makes ``run`` right for this kind, or ``None`` if none does."""
    with tempfile.TemporaryDirectory(prefix="gpuload-") as folder:
        piece = _test_piece(Path(folder) / "probe.mp4", kind)
        tagged = _LUMA_WEIGHTS.get(kind.colorspace, _BT601)
        matrices = [np.eye(3), np.linalg.solve(_to_yuv(*tagged), _to_yuv(*_BT601))]
        errors = []
        for matrix in matrices:
            video = run(piece, matrix.astype(np.float32))[0].cpu().numpy().astype(int)
            errors.append(np.abs(video - _COLORS[:, :, None, None]).max())
    return matrices[np.argmin(errors)].astype(np.float32) if min(errors) <= _TOLERANCE else None


def _test_piece(path: Path, kind: Kind) -> Piece:
    encoder, options = _ENCODERS[kind.codec]
    write_video(
        path,
        (np.tile(color, (_SIDE, _SIDE, 1)) for color in _COLORS),
        fps=25,
        encoder=encoder,
        options=options,
        colorspace=kind.colorspace,
        full_range=kind.full_range,
    )
    window, frames = Window(8, 0, 8), np.arange(len(_COLORS))
    view = View(window, window, flip_y=False, flip_x=False, transpose=False)
    store = IndexStore(None)
    return Piece(0, 0, Clip(path), store.file(store.get(path)), view, frames, frames)


def _to_yuv(red: float, blue: float) -> NDArray[np.float64]:
    luma = np.array([red, 1 - red - blue, blue])
    unit = np.eye(3)
    return np.stack([luma, (unit[2] - luma) / (2 - 2 * blue), (unit[0] - luma) / (2 - 2 * red)])
