"""Cutting clips into windows. This alone in the stage looks into videos, for their lengths."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gpuload import checks
from gpuload.clips.clip import Clip
from gpuload.clips.collector import no_collections
from gpuload.clips.windows import Tail, Windows
from gpuload.errors import BadVideoError, ClipError, blame, raise_together
from gpuload.index.store import IndexStore, default_directory
from gpuload.progress import progress

_TOLERANCE_S = 1e-3
_MOST_WINDOWS = 20_000_000


def cut_windows(clips: Sequence[Clip], length_s: float, step_s: float, tail: Tail) -> list[Clip]:
    for name, value in (("length_s", length_s), ("step_s", step_s)):
        checks.require(checks.is_number(value) and value >= 1e-3, name, value, "0.001 s or more")
    length_s, step_s = float(length_s), float(step_s)
    rule = Windows(length_s, step_s, tail, min(_TOLERANCE_S, length_s / 4, step_s / 4))
    offsets_s = np.array([clip.start_s for clip in clips])
    durations_s = np.array(_ends_s(clips)) - offsets_s
    if durations_s.sum() / step_s > _MOST_WINDOWS:
        raise ValueError(
            f"step_s={step_s:g} over {durations_s.sum():,.0f} s of clips gives more than "
            f"{_MOST_WINDOWS:,} windows, which is taken for a mistake. Raise step_s."
        )
    positions, *spans_s = rule.all_spans(durations_s)
    # To the nanosecond, so that the fourth window of 0.1 s starts at 0.3, as one would type it.
    starts_s, ends_s = np.round(offsets_s[positions] + spans_s, 9).tolist()
    metas = [{**(clip.meta or {}), "window_of": n} for n, clip in enumerate(clips)]
    with no_collections():
        return [
            Clip(clips[n].path, start_s, end_s, clips[n].label, metas[n])
            for n, start_s, end_s in zip(positions.tolist(), starts_s, ends_s, strict=True)
        ]


def _ends_s(clips: Sequence[Clip]) -> list[float]:
    """Where each clip ends, or its video if that is sooner."""
    store = IndexStore(default_directory())
    videos = {clip.path: clip for clip in clips}
    durations_s: dict[Path, float] = {}
    faults: dict[Path, str] = {}
    for path, clip in progress(videos.items(), "Indexing", "file", delay_s=2):
        try:
            with blame(clip):
                index = store.get(path.absolute())
                if index.damage:
                    raise BadVideoError(f"{index.damage}. Replace the file, or give an end_s.")
                durations_s[path] = index.duration_s
        except ClipError as error:
            faults[path] = error.reason
    errors, ends_s = [], []
    for clip in clips:
        # A clip with an end of its own can do without its video, whose fault the loader reports.
        ends_s.append(min(clip.end_s or math.inf, durations_s.get(clip.path, math.inf)))
        if ends_s[-1] == math.inf:
            errors.append(ClipError(clip, faults[clip.path]))
        elif clip.start_s >= ends_s[-1] - 1e-9:
            reason = f"starts past the end of the video ({ends_s[-1]:.2f} s). Filter it out."
            errors.append(ClipError(clip, reason))
    raise_together(errors)
    return ends_s
