"""Putting each frame's targets into a batch that is otherwise finished."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpuload._common import checks
from gpuload._common.workers import call_watched
from gpuload.batch.batch import Batch
from gpuload.batch.targets import FrameTargets, TargetFunction
from gpuload.batch.transfer import send
from gpuload.clips.clip import Clip, video_of
from gpuload.clips.errors import ClipError, as_clip_error, without_traceback
from gpuload.labels.heads import map_heads
from gpuload.loader.video.indexing import IndexedClips
from gpuload.plan.choosing import Pick
from gpuload.plan.rows import Row

_MOST_TRIED = 10


def parse_targets(targets: TargetFunction | None, clips: Sequence[Clip]) -> FrameTargets | None:
    valid = targets is None or callable(targets)
    checks.require(valid, "targets", targets, "a function of a clip and its frames' times, or None")
    is_untrimmed = bool(clips and clips[0].segments)
    if is_untrimmed and targets is not None:
        raise ValueError(
            "targets= and the segments of untrimmed() both give batch.targets. Leave out targets=, "
            "or take the segments off with .map(lambda c: dataclasses.replace(c, segments=None))."
        )
    return FrameTargets(targets) if is_untrimmed or targets is not None else None


def add_targets(batch: Batch, rows: Sequence[Row], clips: IndexedClips) -> None:
    """``rows`` are the batch's real ones, in order."""
    if (targets := clips.settings.targets) is None:
        return
    if not rows and not targets.is_settled:
        targets.of(call_watched(partial(_any_row, clips), clips.settings.runtime.timeout_s))
    places = (place for place, clip in enumerate(batch.clips) if clip is not None)
    padded = targets.padded(zip(places, rows, strict=True), (len(batch.mask), batch.mask.shape[1]))
    batch.targets = map_heads(partial(send, device=batch.mask.device), padded)


def _any_row(clips: IndexedClips) -> Row:
    """A filler that comes before any real row takes the shape of some other row's targets."""
    settings, errors = clips.settings, []
    for number in np.flatnonzero(clips.extents[:, 0])[:_MOST_TRIED].tolist():
        clip = settings.clips[number]
        try:
            with as_clip_error(clip, storage_too=True):
                index = clips.store.index_of(clips.files[video_of(clip)])
                row = settings.planner.row(Pick(number, 0), clip, index, epoch=0)
                most = settings.batching.chunk_frames
                return replace(row, frames=row.frames[:most], times_s=row.times_s[:most])
        except ClipError as error:
            errors.append(without_traceback(error))
    raise (errors or list(clips.errors.values()))[0]
