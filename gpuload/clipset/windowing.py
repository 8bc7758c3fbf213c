"""Cutting clips into windows, for which their videos are indexed."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpuload._common import checks
from gpuload._common.errors import BadVideoError
from gpuload.clips.clip import Clip, video_of
from gpuload.clips.errors import ClipError, as_clip_error, raise_together
from gpuload.clips.windows import Tail, WindowRule
from gpuload.index.store import IndexStore, default_directory
from gpuload.index.types import SAME_TIME_S, VideoIndex
from gpuload.sources.locations import Location, Video

_MOST_WINDOWS = 20_000_000


def cut_windows(clips: Sequence[Clip], length_s: float, step_s: float, tail: Tail) -> list[Clip]:
    for name, value in (("length_s", length_s), ("step_s", step_s)):
        checks.require(checks.is_number(value) and value >= 1e-3, name, value, "0.001 s or more")
    length_s, step_s = float(length_s), float(step_s)
    rule = WindowRule(length_s, step_s, tail, min(SAME_TIME_S, length_s / 4, step_s / 4))
    offsets_s = np.array([clip.start_s for clip in clips])
    durations_s, reaches_s = _ends_s(clips, rule.tolerance) - offsets_s
    if durations_s.sum() / step_s > _MOST_WINDOWS:
        raise ValueError(
            f"step_s={step_s:g} over {durations_s.sum():,.0f} s of clips gives more than "
            f"{_MOST_WINDOWS:,} windows, which is taken for a mistake. Raise step_s."
        )
    positions, *spans_s = rule.all_spans(durations_s, reaches_s)
    if len(short := np.flatnonzero(np.bincount(positions, minlength=len(clips)) == 0)):
        warnings.warn(
            f"tail='drop' leaves out {len(short):,} of {len(clips):,} clips, such as one of "
            f"{clips[int(short[0])].path}, as they are shorter than one window.",
            stacklevel=3,
        )
    # To the nanosecond, so that the fourth window of 0.1 s starts at 0.3, as one would type it.
    starts_s, ends_s = np.round(offsets_s[positions] + spans_s, 9).tolist()
    metas = [{**(clip.meta or {}), "window_of": n} for n, clip in enumerate(clips)]
    windows = []
    for n, start_s, end_s in zip(positions.tolist(), starts_s, ends_s, strict=True):
        path, label, rate = clips[n].path, clips[n].label, clips[n].frame_rate
        windows.append(
            Clip(path, start_s, end_s, label, metas[n], frame_rate=rate, segments=clips[n].segments)
        )
    return windows


def _ends_s(clips: Sequence[Clip], tolerance_s: float) -> NDArray[np.float64]:
    """For each clip: where it ends, or its video if that is sooner; and how far windows must reach.

    That is just past the start of its last frame. A later tail would only repeat that frame.
    """
    store = IndexStore(default_directory())
    by_video: defaultdict[Video, list[int]] = defaultdict(list)
    for position, clip in enumerate(clips):
        by_video[video_of(clip)].append(position)
    ends_s = np.array([clip.end_s or math.inf for clip in clips])
    reaches_s = ends_s - tolerance_s
    faults: dict[Location, str] = {}
    with store.get_many(by_video, threads=0) as waits:
        for (video, own), wait in zip(by_video.items(), waits, strict=True):
            try:
                with as_clip_error(clips[own[0]]):
                    index = wait()
                    if index.damage:
                        raise BadVideoError(f"{index.damage}. Replace the file, or give an end_s.")
            except ClipError as error:
                # A clip with an end of its own needs no video here. The loader reports the fault.
                faults[video.path] = error.reason
            else:
                ends_s[own] = ends_s[own].clip(max=index.duration_s)
                reaches_s[own] = _reaches_s(index, ends_s[own])
    errors = []
    for clip, end_s in zip(clips, ends_s.tolist(), strict=True):
        if end_s == math.inf:
            errors.append(ClipError(clip, faults[clip.path]))
        elif clip.start_s >= end_s - 1e-9:
            reason = f"starts past the end of the video ({end_s:.2f} s). Filter it out."
            errors.append(ClipError(clip, reason))
    raise_together(errors)
    return np.stack([ends_s, reaches_s])


def _reaches_s(index: VideoIndex, ends_s: NDArray[np.float64]) -> NDArray[np.float64]:
    """The loader gives a frame that starts a little before an edge to the span after that edge."""
    stops = index.times_s.searchsorted(ends_s - index.tolerance_s)
    stops[ends_s == index.duration_s] = len(index.times_s)
    lasts_s: NDArray[np.float64] = index.times_s[stops.clip(1) - 1]
    return (lasts_s + index.tolerance_s).clip(max=ends_s - 1e-6)
