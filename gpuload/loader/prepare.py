"""What is settled once, before the first batch: indexes, backends and the device."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from gpuload.backends import Backend, BackendName, Router
from gpuload.clips import Clip
from gpuload.errors import ClipError, blame, raise_together
from gpuload.index import VideoIndex, build_index
from gpuload.loader.workers import Workers
from gpuload.plan import Planner

_log = logging.getLogger("gpuload")


@dataclass(frozen=True, slots=True)
class Prepared:
    device: torch.device
    router: Router
    indexes: list[VideoIndex]
    """One for each clip. Clips of one file share theirs."""
    backends: dict[VideoIndex, Backend]


def prepare(
    clips: Sequence[Clip],
    planner: Planner,
    backend: BackendName,
    device: torch.device | None,
    threads: int,
) -> Prepared:
    """Raise one ``ClipError`` for all the files, and then all the clips, that cannot be loaded."""
    device = _settle(device)
    router = Router(backend, device, batch_size=planner.batching.rows, threads=threads)
    first_clips: dict[Path, Clip] = {}
    for clip in clips:
        first_clips.setdefault(clip.path, clip)

    by_path: dict[Path, VideoIndex] = {}
    backends: dict[VideoIndex, Backend] = {}
    errors = []
    with Workers(threads) as workers:
        results = [(c, workers.submit(partial(build_index, c.path))) for c in first_clips.values()]
        for clip, result in tqdm(
            results, "Indexing", unit="file", delay=2, leave=False, disable=None
        ):
            try:
                with blame(clip):
                    index = by_path[clip.path] = result()
                    planner.geometry.check(*index.stream.upright_size)
                    backends[index] = router.route(index)
            except ClipError as error:
                errors.append(error)
    raise_together(errors)

    indexes = [by_path[clip.path] for clip in clips]
    _check_lengths(clips, indexes, planner)
    if backend == "auto":
        _log.warning(router.explain())  # The lowest level that shows with no logging set up.
    return Prepared(device, router, indexes, backends)


def _settle(device: torch.device | None) -> torch.device:
    if device is None:
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if device.type != "cuda":
        return device
    if (device.index or 0) >= torch.cuda.device_count():
        raise RuntimeError(
            f"device='{device}' was asked for, but torch sees {torch.cuda.device_count()} CUDA "
            "devices. Use device='cpu', or check the driver and that torch is a CUDA build."
        )
    torch.cuda.init()
    return torch.device("cuda", torch.cuda.current_device()) if device.index is None else device


def _check_lengths(clips: Sequence[Clip], indexes: list[VideoIndex], planner: Planner) -> None:
    sampling = planner.sampling
    counts, errors = [], []
    for clip, index in zip(clips, indexes, strict=True):
        try:
            counts.append(sampling.count(clip, index))
        except ClipError as error:
            errors.append(error)
    raise_together(errors)
    if sampling.max_frames and (overlong := sum(n > sampling.max_frames for n in counts)):
        fate = "cut to a window of" if sampling.overlong == "crop" else "thinned evenly to"
        warnings.warn(
            f"{overlong} of {len(clips)} clips have more than max_frames={sampling.max_frames} "
            f"frames (up to {max(counts)}), and are {fate} that many.",
            stacklevel=5,
        )
