"""Making the proxy of one video."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpuload._common import checks
from gpuload._common.encode import write_video
from gpuload._common.workers import Workers
from gpuload.batch.painting import as_stored, paint
from gpuload.clips import Clip
from gpuload.clips.errors import as_clip_error
from gpuload.decode.pyav import PyAVBackend
from gpuload.fetch import Piece, StepLimits, Stretch, split
from gpuload.fetch.readers import open_reader
from gpuload.index import VideoFile, VideoIndex
from gpuload.index.bitstream import Entry, entry_of
from gpuload.index.proxy_tag import write_tag
from gpuload.index.types import Integers
from gpuload.plan import Crop, PlannedClip, Sampling, Window

_BT601 = 6
"""The only matrix that DALI converts without clipping."""
_BYTES_A_PIXEL = 0.14
_MOST_FPS = 1000
_PIECE_BYTES = 32 << 20
_X264 = {
    "preset": "faster",
    "tune": "fastdecode,psnr",
    "x264-params": "qp=18:chroma-qp-offset=-3:keyint=8:scenecut=0:bframes=0",
}
"""A fixed quantiser, unlike a rate factor, bounds the error in busy scenes too."""


@dataclass(frozen=True, slots=True)
class Recipe:
    short_side: int
    fps: float

    def __post_init__(self) -> None:
        checks.integer("short_side", self.short_side, minimum=2)
        valid = checks.is_number(self.fps) and 0 < self.fps <= _MOST_FPS
        checks.require(valid, "fps", self.fps, f"a number above 0 and up to {_MOST_FPS}")

    def size(self, index: VideoIndex) -> tuple[int, int]:
        """Never larger than the source, but for the even sides that 4:2:0 needs."""
        sides = index.stream.upright_size
        scale = min(1.0, self.short_side / min(sides))
        height, width = (2 * math.floor(side * scale / 2 + 0.5) for side in sides)
        return height, width

    def frames(self, source: Clip, index: VideoIndex) -> Integers:
        """Those that a loader with this ``fps`` takes from the whole source, each once."""
        sampling = Sampling(float(self.fps), None, 1 << 62, "subsample", "center", None)
        return np.unique(sampling.frames(source, index, np.random.default_rng(0)))

    def expected_bytes(self, index: VideoIndex, frames: int) -> int:
        return round(_BYTES_A_PIXEL * frames * math.prod(self.size(index)))


def transcode(
    source: Clip,
    file: VideoFile,
    target: Path,
    recipe: Recipe,
    workers: Workers,
    ahead: int,
    advance: Callable[[int], object],
) -> None:
    """Encode in this thread, while ``workers`` decode ``ahead`` more pieces."""
    with as_clip_error(source):
        index = file.index()
        divisible = _has_entries(index)
    frames, (height, width) = recipe.frames(source, index), recipe.size(index)
    crop = Crop(Window(height, 0, height), Window(width, 0, width), flipped=False)
    row = PlannedClip(0, source, frames, index.times_s[frames], crop, (0, 0, 0, 0))
    preferred = max(1, _PIECE_BYTES // (3 * height * width))
    pieces = deque(split({0: row}, file, index, StepLimits(preferred)))
    if not divisible:  # Each piece would be decoded from the start of the file.
        whole = replace(pieces[0], frames=frames, repeats=np.arange(len(frames)), stretch=Stretch())
        pieces = deque([whole])

    def begin(piece: Piece) -> Iterator[NDArray[np.uint8]]:
        """A GOP may be of any length. What is too much to hold is decoded as it is encoded."""
        decoded = _decode(piece, (height, width), workers)
        return chain(list(islice(decoded, 2 * preferred)), decoded)

    def pictures() -> Iterator[NDArray[np.uint8]]:
        taken = (pieces.popleft() for _ in range(len(pieces)))  # Each frees its packets.
        for wait in workers.run_ahead(begin, taken, ahead):
            for picture in wait():
                if workers.stopping.is_set():
                    raise CancelledError
                yield picture
                advance(1)

    write_video(
        target,
        pictures(),
        fps=max(Fraction(float(recipe.fps)).limit_denominator(100_000), Fraction(1, 1000)),
        options=_X264,
        colorspace=_BT601,
        transfer=index.stream.transfer if index.stream.hdr else 2,
        edges_s=[0, *row.times_s[1:], index.duration_s],
        mp4_comment=write_tag(recipe.fps),
    )


def _has_entries(index: VideoIndex) -> bool:
    """Whether decoding can start at its keyframes, as with intra refresh it cannot."""
    if index.closed_gops:
        return True
    middle = int(index.keyframes[len(index.keyframes) // 2])
    with open_reader(index) as reader:
        return entry_of(index.stream, bytes(reader.read(middle, middle + 1)[0])) > Entry.NONE


def _decode(piece: Piece, size: tuple[int, int], workers: Workers) -> Iterator[NDArray[np.uint8]]:
    """Yield each frame as ``[H, W, 3]``, upright."""
    with as_clip_error(piece.clip):
        for pictures in PyAVBackend().decode([piece]):
            if workers.stopping.is_set():
                raise CancelledError
            frames = np.empty((len(pictures.bands[0]), *size, 3), np.uint8)
            paint(as_stored(frames.transpose(0, 3, 1, 2), piece.view), pictures._replace(first=0))
            yield from frames
