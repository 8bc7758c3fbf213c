"""Finding out, by a real decode, whether a GPU's decoder gets a kind of video right.

Much shows only at the first run, and DALI may convert colour as BT.601 whatever the tag says.
So a tiny clip of that kind goes through the cut and the graph, and must match the CPU's decode.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gpuload._common import pattern
from gpuload.decode.pyav import PyAVBackend
from gpuload.fetch.types import DecodeTask, RowPart
from gpuload.index.bitstream import length_size
from gpuload.index.types import StreamInfo
from gpuload.plan.geometry import AxisCrop, StoredCrop

Matrix = NDArray[np.float32]

_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
"""The weights of red and blue, by ``AVColorSpace``."""
_BT601 = (0.299, 0.114)
_CROP = StoredCrop(AxisCrop(50, 10, 40), AxisCrop(66, 0, 48), True, True, transpose=False)
PART = RowPart(0, 0, np.array([0, 0, 1, 5, 10, 11, 22, 23]), _CROP)
"""A frame repeats, pictures are dropped and GOPs are joined, as in a real cut."""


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
        pixel_format = stream.plain_pixel_format
        return cls(stream.codec, pixel_format, stream.colorspace, stream.full_range, start_codes)


FetchTrial = Callable[[Kind, RowPart], DecodeTask]
"""Makes the pattern as a video of this kind, and fetches this part of it as any other video's."""


def color_correction(
    task: DecodeTask, decode: Callable[[DecodeTask, Matrix], torch.Tensor]
) -> Matrix | None:
    """Return the RGB matrix that makes ``decode`` right for a trial, or ``None`` if none does."""
    tagged = _LUMA_WEIGHTS.get(task.cut.file.stream.colorspace, _BT601)
    correction = np.linalg.solve(_to_yuv(*tagged), _to_yuv(*_BT601))
    matrices = [np.eye(3, dtype=np.float32), correction.astype(np.float32)]
    frames = np.concatenate([np.concatenate(own.bands, 1) for own in PyAVBackend().decode([task])])
    expected = torch.from_numpy(frames[PART.frames.searchsorted(PART.slots)]).flip(2, 3)
    errors = [pattern.difference(decode(task, matrix)[0], expected) for matrix in matrices]
    return matrices[int(np.argmin(errors))] if min(errors) <= pattern.TOLERANCE else None


def _to_yuv(red: float, blue: float) -> NDArray[np.float64]:
    luma = np.array([red, 1 - red - blue, blue])
    unit = np.eye(3)
    return np.stack([luma, (unit[2] - luma) / (2 - 2 * blue), (unit[0] - luma) / (2 - 2 * red)])
