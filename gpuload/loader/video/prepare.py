"""What is settled once, before the first batch: indexes, backends and each clip's size."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from gpuload.batch import Lane
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError, as_clip_error, without_traceback
from gpuload.decode import Router
from gpuload.index import IndexStore, VideoFile, VideoIndex
from gpuload.index.types import Integers
from gpuload.loader.video.settings import Settings
from gpuload.plan import Planner, Sampling


@dataclass(slots=True)
class Prepared:
    lane: Lane
    store: IndexStore
    router: Router
    extents: Integers
    """Each clip's frames, height and width in a batch, or zeros if it is in ``errors``."""
    files: dict[Path, VideoFile] = field(default_factory=dict)
    """By a clip's path."""
    errors: dict[int, ClipError] = field(default_factory=dict)
    """By position: the clips that cannot be loaded."""
    clamped: int = 0
    overlong: int = 0
    outrunning: int = 0
    """Clips of which a proxy holds fewer than ``num_frames``."""
    longest: int = 0
    """The most frames in a clip before it is shortened."""


def prepare(settings: Settings, device: torch.device, threads: int) -> Prepared:
    """Index and check every file. Only a few indexes are in memory at any time."""
    clips, planner = settings.clips, settings.planner
    store = IndexStore(settings.index_dir, settings.max_frame_pixels)
    router = Router(
        settings.backend, device, max_decode_bytes=settings.max_decode_bytes, threads=threads
    )
    positions: dict[Path, list[int]] = {}
    for position, clip in enumerate(clips):
        positions.setdefault(clip.path, []).append(position)
    prepared = Prepared(Lane(device), store, router, np.zeros((len(clips), 3), np.int64))
    with store.get_many(positions, threads) as waits:
        for (path, own), wait in zip(positions.items(), waits, strict=True):
            try:
                with as_clip_error(clips[own[0]]):
                    index = wait()
                    size = planner.geometry.output_size(*index.stream.upright_size)
                    file = store.file(index)
                    router.add(file, index, size[0] * size[1])
                    prepared.files[path] = file
            except ClipError as error:
                prepared.errors |= {n: ClipError(clips[n], error.reason) for n in own}
                continue
            _measure(prepared, planner.sampling, {n: clips[n] for n in own}, index, size)
    return prepared


def _measure(
    prepared: Prepared,
    sampling: Sampling,
    clips: dict[int, Clip],
    index: VideoIndex,
    size: tuple[int, int],
) -> None:
    """Note the extents of one file's clips, which are given by position."""
    counts = {}
    for position, clip in clips.items():
        try:
            counts[position] = sampling.count(clip, index)
        except ClipError as error:
            prepared.errors[position] = without_traceback(error)
        else:
            prepared.clamped += sampling.is_clamped(clip, index)
            prepared.outrunning += sampling.outruns_proxy(clip, index)
    longest = max(counts.values(), default=0)
    most, positions = sampling.most or longest, list(counts)
    prepared.extents[positions, 0] = [min(count, most) for count in counts.values()]
    prepared.extents[positions, 1:] = size
    prepared.overlong += sum(count > most for count in counts.values())
    prepared.longest = max(prepared.longest, longest)


def announce(prepared: Prepared, planner: Planner) -> None:
    """Say, once, what the user may not expect."""
    notes = []
    if prepared.overlong:
        sampling = planner.sampling
        fate = "cut to a window of" if sampling.overlong == "crop" else "thinned evenly to"
        notes.append(
            f"{prepared.overlong} of {len(prepared.extents)} clips have more frames than "
            f"{sampling.limit} (up to {prepared.longest}), and are {fate} that many."
        )
    if prepared.outrunning:
        notes.append(
            f"For {prepared.outrunning} of {len(prepared.extents)} clips, the proxy holds fewer "
            f"than num_frames={planner.sampling.num_frames}, so their frames repeat. Cache the "
            "sources with a higher fps if that matters."
        )
    if hdr := [path for path, file in prepared.files.items() if file.stream.hdr]:
        notes.append(
            f"{len(hdr)} of the files, such as {hdr[0]}, are HDR. They are not tone-mapped, so "
            "they look paler than in a player. Convert them to SDR first if that matters."
        )
    if problem := prepared.store.problem:
        notes.append(
            f"Some indexes are kept in memory only, and the next run will build them again "
            f"({problem}). Set index_dir to another folder."
        )
    for note in notes:
        warnings.warn(note, stacklevel=5)
    prepared.router.announce()
