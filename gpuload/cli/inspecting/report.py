"""What ``gpuload inspect`` finds out, as the JSON values that docs/commands.md describes."""

import os
import warnings
from bisect import bisect_right
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from gpuload._common.progress import progress
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError, as_clip_error
from gpuload.clipset import ClipSet
from gpuload.labels.classes import class_counts
from gpuload.labels.heads import by_head, head_name
from gpuload.loader import VideoLoader
from gpuload.loader.devices import settle_device
from gpuload.loader.video.loader import settings_for
from gpuload.loader.video.prepare import Prepared, prepare
from gpuload.loader.video.settings import Settings

FORMAT_VERSION = 1

_EDGES_S = (0, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600, 1800, 3600)


def make_report(
    clips: ClipSet, loading: dict[str, Any], *, memory_bytes: int, decode: bool
) -> dict[str, Any]:
    settings = settings_for(clips, **loading)
    threads = settings.delivery.threads()
    # As a loader does, but no number of failures stops it.
    prepared = prepare(settings, settle_device(settings.delivery.device), threads)
    durations_s, broken = _read_indexes(prepared)
    if decode:
        broken |= _decode([path for path in prepared.files if path not in broken], threads)
    failed = {n: error.reason for n, error in sorted(prepared.errors.items())}
    unread = {clips[n].path: why for n, why in failed.items() if clips[n].path not in durations_s}
    missing = dict.fromkeys(path for path in unread if not os.path.exists(path))
    broken |= {path: why for path, why in unread.items() if path not in missing}
    bad_clips = [
        {"index": n, "path": str(clips[n].path), "start_s": clips[n].start_s, "reason": why}
        for n, why in failed.items()
        if clips[n].path not in broken and clips[n].path not in missing
    ]
    lengths_s = [
        min(clip.end_s or np.inf, durations_s[clip.path]) - clip.start_s
        for n, clip in enumerate(clips)
        if n not in failed and clip.path in durations_s
    ]
    streams = [file.stream for file in prepared.files.values()]
    clips_of = Counter(clip.path for clip in clips)
    return {
        "format_version": FORMAT_VERSION,
        "ok": not (missing or broken or bad_clips),
        "decoded": decode,
        "clips": len(clips),
        "files": len(clips_of),
        "classes": _classes(clips),
        "lengths": _lengths(lengths_s, prepared) if lengths_s else None,
        "codecs": dict(Counter(stream.codec for stream in streams).most_common()),
        "sizes": [
            {"height": height, "width": width, "files": files}
            for (height, width), files in Counter(s.upright_size for s in streams).most_common()
        ],
        "backends": prepared.router.reasons(),
        "budget": _budget(settings, prepared, memory_bytes) if lengths_s else None,
        "missing": [{"path": str(path), "clips": clips_of[path]} for path in missing],
        "broken": [
            {"path": str(path), "clips": clips_of[path], "reason": broken[path]}
            for path in sorted(broken)
        ],
        "bad_clips": bad_clips,
    }


def _read_indexes(prepared: Prepared) -> tuple[dict[Path, float], dict[Path, str]]:
    """Each file's duration, and what is wrong with those that can be read only in part."""
    durations_s, damage = {}, {}
    for path, file in progress(prepared.files.items(), "Measuring", "file", delay_s=2):
        try:
            with as_clip_error(Clip(path)):
                index = file.index()
        except ClipError as error:
            damage[path] = error.reason
            continue
        durations_s[path] = index.duration_s
        if index.damage:
            damage[path] = f"{index.damage}. Only its first {index.duration_s:.3f} s can be read."
    return durations_s, damage


def _decode(paths: list[Path], threads: int) -> dict[Path, str]:
    """Decode whole files with PyAV, which notices the most damage."""
    if not paths:
        return {}
    loader = VideoLoader(
        paths,
        size=8,
        crop="stretch",
        max_frames=2**31,
        backend="pyav",
        device="cpu",
        num_workers=threads,
        prefetch=2 * threads,
        on_error="skip",
        max_error_share=1,
    )
    with loader, warnings.catch_warnings(action="ignore"):
        batches = progress(loader, "Decoding", "file")
        return {error.clip.path: error.reason for batch in batches for error in batch.errors}


def _classes(clips: ClipSet) -> dict[str, list[dict[str, Any]]]:
    report = {}
    for head, counts in class_counts([clip.label for clip in clips]).items():
        names = by_head(clips.classes).get(head, {})
        report[head_name(head)] = [
            {"id": n, "name": names.get(n, str(n)), "clips": counts[n]}
            for n in sorted({*names, *counts})
        ]
    return report


def _lengths(lengths_s: list[float], prepared: Prepared) -> dict[str, Any]:
    # Rounded, or a clip from 0.1 s to 4.1 s would count as shorter than 4 s.
    bins = Counter(bisect_right(_EDGES_S, round(length_s, 6)) for length_s in lengths_s)
    edges_s = (*_EDGES_S, None)
    return {
        "shortest_s": min(lengths_s),
        "median_s": float(np.median(lengths_s)),
        "longest_s": max(lengths_s),
        "total_s": sum(lengths_s),
        "frames": int(prepared.extents[:, 0].sum()),
        "most_frames": prepared.longest,
        "clamped": prepared.clamped,
        "histogram": [
            {"from_s": edges_s[n - 1], "to_s": edges_s[n], "clips": bins[n]}
            for n in range(min(bins), max(bins) + 1)
        ],
    }


def _budget(settings: Settings, prepared: Prepared, memory_bytes: int) -> dict[str, Any]:
    """The largest budget whose ``describe().peak_bytes`` cannot be more than ``memory_bytes``."""
    clips, dtype, prefetch = settings.clips, settings.pixels.dtype, settings.delivery.prefetch
    frames, (height, width) = prepared.extents[:, 0], prepared.extents[:, 1:].max(axis=0).tolist()
    # A batch's memory is proportional to its frames, so a loader of one frame gives the rate.
    with warnings.catch_warnings(action="ignore"):
        one_frame = VideoLoader(
            [clips[int(frames.argmax())]],
            num_frames=1,
            size=(height, width),
            crop="stretch",
            dtype=dtype,
            prefetch=prefetch,
            backend="pyav",
            device="cpu",
        ).describe()

    def peak_bytes(budget: int) -> int:
        decoding = prepared.router.peak_bytes(min(budget, len(clips)), budget, height * width)
        return budget * one_frame.peak_bytes + decoding

    budgets = range(1, settings.max_batch_bytes // one_frame.largest_batch_bytes + 1)
    budget = bisect_right(budgets, memory_bytes, key=peak_bytes)
    return {
        "frame_budget": budget,
        "memory_bytes": memory_bytes,
        "height": height,
        "width": width,
        "dtype": str(dtype).removeprefix("torch."),
        "prefetch": prefetch,
        "overlong": int((frames > budget).sum()),
    }
