"""Finding out, by a real decode, whether a GPU's decoder gets a kind of video right.

Much shows only at the first run. So a tiny clip of that kind is cut and decoded as any other is,
and must match the CPU's decode.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from gpuload._common import pattern
from gpuload.decode.pyav import PyAVBackend
from gpuload.decode.reasons import Refusal
from gpuload.fetch.types import DecodeTask, RowPart
from gpuload.index.types import StreamInfo
from gpuload.index.units import NAL_CODECS, length_size
from gpuload.plan.geometry import AxisCrop, StoredCrop

NO_ENGINE = (
    "the GPU has no decoder engine for it; use a GPU or MIG slice that has one, "
    "or re-encode it as 8-bit 4:2:0 H.264"
)

_CROP = StoredCrop(AxisCrop(50, 10, 40), AxisCrop(66, 0, 48), True, True, transpose=False)
PART = RowPart(0, 0, np.array([0, 0, 1, 5, 10, 11, 22, 23]), _CROP)
"""A frame repeats, pictures are dropped and GOPs are joined, as in a real cut."""


class Kind(NamedTuple):
    codec: str
    pixel_format: str
    colorspace: int
    full_range: bool
    start_codes: bool
    """It is H.264 or HEVC that is framed as in a transport stream, not as in an MP4."""
    open_gops: bool

    @classmethod
    def of(cls, stream: StreamInfo, *, open_gops: bool = False) -> "Kind":
        start_codes = stream.codec in NAL_CODECS and not length_size(stream)
        tags = stream.colorspace, stream.full_range
        return cls(stream.codec, stream.plain_pixel_format, *tags, start_codes, open_gops)


FetchTrial = Callable[[Kind, RowPart], DecodeTask]
"""Makes the pattern as a video of this kind, and fetches this part of it as any other video's."""


def expected(task: DecodeTask) -> torch.Tensor:
    """Return the CPU's picture for each slot of ``PART``."""
    frames = np.concatenate([np.concatenate(own.bands, 1) for own in PyAVBackend().decode([task])])
    return torch.from_numpy(frames[PART.frames.searchsorted(PART.slots)]).flip(2, 3)


def difference(task: DecodeTask, decoded: torch.Tensor) -> float:
    return pattern.difference(decoded, expected(task))


def failed(backend: str, kind: Kind, cause: str) -> Refusal:
    return Refusal(backend, "unfit file", f"{_subject(kind)} fails ({cause})")


def verdict(backend: str, kind: Kind, difference: float) -> Refusal | None:
    if difference <= pattern.TOLERANCE:
        return None
    cause = f"{_subject(kind)} does not match the CPU's (`gpuload doctor` makes a report of this)"
    return Refusal(backend, "wrong frames", cause)


def _subject(kind: Kind) -> str:
    gops = ", open GOPs" if kind.open_gops else ""
    return f"a trial decode of its kind ({kind.codec}, {kind.pixel_format}{gops})"
