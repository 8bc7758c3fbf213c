"""What ``gpuload inspect`` finds out, as JSON values. docs/reference/commands.md lists them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection
from pathlib import PurePath
from typing import Any

import numpy as np

from gpuload._common.progress import progress
from gpuload.cli.inspecting.damage import decode_and_record
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError, as_clip_error
from gpuload.clipset import ClipSet
from gpuload.labels.classes import class_counts
from gpuload.labels.heads import by_head, head_name
from gpuload.loader.runtime import settle_device
from gpuload.loader.video.describe import held_bytes
from gpuload.loader.video.indexing import IndexedClips
from gpuload.loader.video.loader import settings_for
from gpuload.loader.video.settings import Settings
from gpuload.sources.folders import exists
from gpuload.sources.locations import Location, Url
from gpuload.sources.queries import public_name
from gpuload.sources.side_by_side import ask_each

FORMAT_VERSION = 1

_EDGES_S = (0, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600, 1800, 3600)


def make_report(
    clips: ClipSet, loading: dict[str, Any], *, memory_bytes: int, decode: bool
) -> dict[str, Any]:
    settings = settings_for(clips, **loading)
    # A loader does the same, but here no number of failures stops it.
    indexed = IndexedClips(settings, settle_device(settings.runtime.device))
    durations_s, broken = _read_indexes(indexed)
    if decode:
        broken |= decode_and_record(list(indexed.files), broken, indexed.store, settings.runtime)
    failed = {n: error.reason for n, error in sorted(indexed.errors.items())}
    unread = {clips[n].path: why for n, why in failed.items() if clips[n].path not in durations_s}
    missing = _absent(unread)
    broken |= {path: why for path, why in unread.items() if path not in missing}
    bad_clips = [
        {"index": n, "path": _shown(clips[n].path), "start_s": clips[n].start_s, "reason": why}
        for n, why in failed.items()
        if clips[n].path not in broken and clips[n].path not in missing
    ]
    lengths_s = [
        min(clip.end_s or np.inf, durations_s[clip.path]) - clip.start_s
        for n, clip in enumerate(clips)
        if n not in failed and clip.path in durations_s
    ]
    streams = [file.stream for file in indexed.files.values()]
    clips_of = Counter(clip.path for clip in clips)
    return {
        "format_version": FORMAT_VERSION,
        "ok": not (missing or broken or bad_clips),
        "decoded": decode,
        "clips": len(clips),
        "files": len(clips_of),
        "classes": _classes(clips),
        "lengths": _lengths(lengths_s, indexed) if lengths_s else None,
        "codecs": dict(Counter(stream.codec for stream in streams).most_common()),
        "sizes": [
            {"height": height, "width": width, "files": files}
            for (height, width), files in Counter(s.upright_size for s in streams).most_common()
        ],
        "backends": indexed.router.reasons(),
        "budget": _budget(settings, indexed, memory_bytes) if lengths_s else None,
        "missing": [{"path": _shown(path), "clips": clips_of[path]} for path in missing],
        "broken": [
            {"path": _shown(path), "clips": clips_of[path], "reason": broken[path]}
            for path in sorted(broken, key=lambda path: PurePath(_shown(path)))
        ],
        "bad_clips": bad_clips,
    }


def _absent(paths: Collection[Location]) -> dict[Location, None]:
    answers = zip(paths, ask_each(exists, paths), strict=True)
    return dict.fromkeys(path for path, is_there in answers if not is_there)


def _shown(path: Location) -> str:
    return public_name(path) if isinstance(path, Url) else str(path)


def _read_indexes(indexed: IndexedClips) -> tuple[dict[Location, float], dict[Location, str]]:
    """Return each file's duration, and what is wrong with those that can be read only in part."""
    durations_s, damage = {}, {}
    for (path, _), file in progress(indexed.files.items(), "Measuring", "file", delay_s=2):
        try:
            with as_clip_error(Clip(path)):
                index = indexed.store.index_of(file)
        except ClipError as error:
            damage[path] = error.reason
            continue
        durations_s[path] = index.duration_s
        if index.damage:
            damage[path] = f"{index.damage}. Only its first {index.duration_s:.3f} s can be read."
    return durations_s, damage


def _classes(clips: ClipSet) -> dict[str, list[dict[str, Any]]]:
    report = {}
    labels = [own.label for clip in clips for own in clip.segments or [clip]]
    for head, counts in class_counts(labels).items():
        names = by_head(clips.classes).get(head, {})
        report[head_name(head)] = [
            {"id": n, "name": names.get(n, str(n)), "clips": counts[n]}
            for n in sorted({*names, *counts})
        ]
    return report


def _lengths(lengths_s: list[float], indexed: IndexedClips) -> dict[str, Any]:
    # Rounded, or a clip from 0.1 s to 4.1 s would count as shorter than 4 s.
    bins = Counter(bisect_right(_EDGES_S, round(length_s, 6)) for length_s in lengths_s)
    edges_s = (*_EDGES_S, None)
    return {
        "shortest_s": min(lengths_s),
        "median_s": float(np.median(lengths_s)),
        "longest_s": max(lengths_s),
        "total_s": sum(lengths_s),
        "frames": int(indexed.extents[:, 0].sum()),
        "most_frames": indexed.longest,
        "clamped": indexed.clamped,
        "histogram": [
            {"from_s": edges_s[n - 1], "to_s": edges_s[n], "clips": bins[n]}
            for n in range(min(bins), max(bins) + 1)
        ],
    }


def _budget(settings: Settings, indexed: IndexedClips, memory_bytes: int) -> dict[str, Any]:
    """Find the largest budget that keeps ``describe().peak_bytes`` within ``memory_bytes``."""
    clips, dtype, prefetch = settings.clips, settings.pixels.dtype, settings.runtime.prefetch
    frames, (height, width) = indexed.extents[:, 0], indexed.extents[:, 1:].max(axis=0).tolist()
    frame_bytes = 3 * height * width * dtype.itemsize

    def decode_bytes(budget: int) -> int:
        return indexed.router.peak_bytes(min(budget, len(clips)), budget, height * width)

    def peak_bytes(budget: int) -> int:
        return held_bytes(indexed, budget * frame_bytes) + decode_bytes(budget)

    budgets = range(1, settings.max_batch_bytes // frame_bytes + 1)
    budget = bisect_right(budgets, memory_bytes, key=peak_bytes)
    return {
        "frame_budget": budget,
        "memory_bytes": memory_bytes,
        "decode_bytes": decode_bytes(max(budget, 1)),
        "height": height,
        "width": width,
        "dtype": str(dtype).removeprefix("torch."),
        "prefetch": prefetch,
        "overlong": int((frames > budget).sum()),
    }
