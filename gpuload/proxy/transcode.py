"""Making the proxy of one video."""

import math
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpuload._common import checks
from gpuload._common.encode import write_video
from gpuload._common.workers import Workers
from gpuload.batch.writing import as_stored, write_frames
from gpuload.clips import Clip
from gpuload.clips.errors import as_clip_error
from gpuload.decode.base import Backend, DeviceFrames, Frames, HostFrames, HostPlanes
from gpuload.fetch.cuts import divide, whole_cut
from gpuload.fetch.entries import can_start
from gpuload.fetch.held import HeldPackets
from gpuload.fetch.packets import fetch
from gpuload.fetch.readers import open_reader
from gpuload.fetch.requests import requests_for
from gpuload.fetch.types import DecodeTask, RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.proxies import write_tag
from gpuload.index.types import Integers, VideoFile, VideoIndex
from gpuload.plan.geometry import AxisCrop, Crop
from gpuload.plan.sampling import whole_video_at_rate

_BT601 = 6
"""This is the only matrix that DALI converts without clipping."""
_BYTES_A_PIXEL = 0.14
_MOST_FPS = 1000
_CUT_BYTES = 32 << 20
"""A cut is divided at a keyframe once its decoded frames would take this much."""
_X264 = {
    "preset": "veryfast",
    "tune": "fastdecode,psnr",
    "x264-params": "qp=18:chroma-qp-offset=-5:ipratio=1.25:keyint=8:scenecut=0:bframes=0:subme=4",
}
"""A fixed quantiser, unlike a rate factor, bounds the error in busy scenes too.

A slower preset takes several times as long, for a file that is a twentieth smaller. Finer chroma
wins back its quality at no cost in time.
"""


@dataclass(frozen=True, slots=True)
class Recipe:
    short_side: int
    fps: float

    def __post_init__(self) -> None:
        checks.integer("short_side", self.short_side, minimum=2)
        valid = checks.is_number(self.fps) and 0 < self.fps <= _MOST_FPS
        checks.require(valid, "fps", self.fps, f"a number above 0 and up to {_MOST_FPS}")

    def size(self, index: VideoIndex) -> tuple[int, int]:
        """A proxy is never larger than the source, but for the even sides that 4:2:0 needs."""
        sides = index.stream.upright_size
        scale = min(1.0, self.short_side / min(sides))
        height, width = (2 * math.floor(side * scale / 2 + 0.5) for side in sides)
        return height, width

    def frames(self, index: VideoIndex) -> Integers:
        return np.unique(whole_video_at_rate(index, float(self.fps)))

    def expected_bytes(self, index: VideoIndex, frames: int) -> int:
        return round(_BYTES_A_PIXEL * frames * math.prod(self.size(index)))


def transcode(
    source: Clip,
    index: VideoIndex,
    target: Path,
    recipe: Recipe,
    backend: Backend,
    workers: Workers,
    ahead: int,
    advance: Callable[[int], object],
) -> None:
    """Encode in this thread, while ``workers`` fetch and decode ``ahead`` more cuts.

    ``advance`` is told how many frames are done.
    """
    frames, (height, width) = recipe.frames(index), recipe.size(index)
    crop = Crop(AxisCrop(height, 0, height), AxisCrop(width, 0, width), flipped=False)
    row = RowPart(0, 0, frames, crop.as_stored(index.stream.orientation))
    cut_frames = max(1, _CUT_BYTES // (3 * height * width))
    rules = backend.cut_rules(index.stream, height * width)
    rules = rules._replace(preferred_slots=min(rules.preferred_slots, cut_frames))
    cuts = [whole_cut([row], VideoFile.of(index), index)]
    with as_clip_error(source):
        if _has_entries(index):  # If not, each cut would be decoded from the start of the file.
            cuts = list(divide(cuts[0], index, rules))

    def tasks() -> Iterator[DecodeTask]:
        requests = requests_for(cuts, index, rules.entry)
        fetch_one = partial(fetch, index=index, stopping=workers.stopping)
        for wait in workers.run_ahead(fetch_one, requests, 1):
            with as_clip_error(source):
                fetched = wait()
            yield from fetched.tasks.values()

    def begin(task: DecodeTask) -> Iterator[NDArray[np.uint8]]:
        """A GOP may be of any length. What is too much to hold is decoded as it is encoded."""
        decoded = _decode(source, task, (height, width), backend, workers)
        if len(task.cut.frames) <= 2 * cut_frames:
            return iter(list(decoded))
        if backend.uses_gpu:  # Left half done, it would hold a decoder that an earlier cut needs.
            return decoded
        return chain(list(islice(decoded, 2 * cut_frames)), decoded)

    def pictures() -> Generator[NDArray[np.uint8]]:
        done = 0
        for wait in workers.run_ahead(begin, tasks(), ahead):
            for picture in wait():
                if workers.stopping.is_set():
                    raise CancelledError
                yield picture
                advance(done := done + 1)

    has_every_frame = index.has_every_frame and len(frames) == len(index.times_s)
    tag = write_tag(recipe.fps, index.original_size, has_every_frame)
    with closing(pictures()) as decoded:
        write_video(
            target,
            decoded,
            fps=max(Fraction(float(recipe.fps)).limit_denominator(100_000), Fraction(1, 1000)),
            options=_X264,
            colorspace=_BT601,
            transfer=index.stream.transfer if index.stream.hdr else 2,
            edges_s=[0, *index.times_s[frames[1:]], index.duration_s],
            mp4_comment=f"{tag}, decoded by {backend.name}" if backend.uses_gpu else tag,
        )


def _has_entries(index: VideoIndex) -> bool:
    """Whether decoding can start at its keyframes, as with intra refresh it cannot."""
    if not index.has_open_keyframes:
        return True
    middle = int(index.keyframes[len(index.keyframes) // 2])
    with open_reader(index) as reader:
        packets = HeldPackets(reader, index.stream, stopping=None)
        return can_start(middle, len(index.sizes), Entry.OPEN, index, packets)


def _decode(
    source: Clip, task: DecodeTask, size: tuple[int, int], backend: Backend, workers: Workers
) -> Iterator[NDArray[np.uint8]]:
    """Yield each frame as ``[H, W, 3]``, upright."""
    with as_clip_error(source), closing(backend.decode([task])) as all_decoded:
        for decoded in all_decoded:
            if workers.stopping.is_set():
                raise CancelledError
            yield from _upright(decoded, task.cut.parts[0], size)


def _upright(decoded: Frames, part: RowPart, size: tuple[int, int]) -> NDArray[np.uint8]:
    assert not isinstance(decoded, HostPlanes)  # No backend of a proxy is asked for them.
    crop = part.crop
    if isinstance(decoded, HostFrames):
        bands = decoded.bands
    else:
        pixels = decoded.video[0].cpu() if isinstance(decoded, DeviceFrames) else decoded.on_host()
        bands, crop = [pixels.numpy()], crop._replace(flip_y=False, flip_x=False)
    frames = np.empty((len(bands[0]), *size, 3), np.uint8)
    write_frames(as_stored(frames.transpose(0, 3, 1, 2), crop), HostFrames(part, 0, bands))
    return frames
