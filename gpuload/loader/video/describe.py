"""What an epoch of video will hold, and how much memory it will take."""

import numpy as np

from gpuload._common.messages import Message
from gpuload.batch.layouts import shape_in
from gpuload.loader.reports import Description
from gpuload.loader.video.chunks import steps_in_a_pass
from gpuload.loader.video.indexing import IndexedClips
from gpuload.plan.epochs import EpochPlan


def describe(clips: IndexedClips, plan: EpochPlan) -> Description:
    frames, padding_share = plan.frames(clips.extents[:, 0])
    slots = int((plan.shapes[:, 0] * plan.shapes[:, 1]).max(initial=0))
    rows, _, height, width = plan.shapes.max(axis=0, initial=0).tolist()
    largest = largest_batch_bytes(clips, plan)
    together = steps_in_a_pass(clips)
    scaled_pixels = max(height * width, _largest_cover(clips))
    decode_bytes = clips.router.peak_bytes(together * rows, together * slots, scaled_pixels)
    return Description(
        clips=plan.clips(len(clips.extents)),
        batches=len(plan.steps),
        device=clips.transfer.device,
        frames=frames,
        padding_share=padding_share,
        largest_batch_bytes=largest,
        decode_bytes=decode_bytes,
        peak_bytes=decode_bytes + held_bytes(clips, largest),
        reasons=clips.router.reasons(),
        overlong=clips.overlong,
        clamped=clips.clamped,
        unreadable=len(clips.errors),
    )


def _largest_cover(clips: IndexedClips) -> int:
    """Views that have one scale may be cut out of the whole picture. Return its pixels."""
    planner = clips.settings.planner
    if planner.views.rows == 1 or planner.views_differ_in_scale:
        return 0
    sizes = {file.stream.upright_size for file in clips.files.values()}
    crops = (planner.geometry.choose(*size, np.random.default_rng(0)) for size in sizes)
    return max((crop.y.scaled * crop.x.scaled for crop in crops), default=0)


def held_bytes(clips: IndexedClips, batch_bytes: int) -> int:
    """The loop still holds a batch while it waits for the next, which is converted from uint8."""
    itemsize, prefetch = clips.settings.pixels.dtype.itemsize, clips.settings.runtime.prefetch
    if (together := steps_in_a_pass(clips)) > 1:  # The rest of one pass, and all of the next.
        prefetch = 2 * together - 1
    uint8_batches = prefetch + 1 if itemsize > 1 else prefetch
    return uint8_batches * (batch_bytes // itemsize) + 2 * batch_bytes


def largest_batch_bytes(clips: IndexedClips, plan: EpochPlan) -> int:
    """Raise if that is more than ``max_batch_bytes``."""
    settings = clips.settings
    sizes = plan.shapes.prod(axis=1, dtype=float) * 3 * settings.pixels.dtype.itemsize
    if sizes.max(initial=0) <= settings.max_batch_bytes:
        return int(sizes.max(initial=0))
    worst = int(sizes.argmax())
    rows, slots, height, width = plan.shapes[worst].tolist()
    shape = shape_in(settings.pixels.layout, [rows, slots, 3, height, width])
    cause = (
        f"A batch of shape {shape} takes {sizes[worst]:,.0f} bytes, "
        f"more than max_batch_bytes={settings.max_batch_bytes:,}."
    )
    if settings.batching.chunk_frames:
        template = "{cause} Set or lower {@size}, {@batch_size} or {@chunk_frames}."
        raise ValueError(Message(template, cause=cause))
    members = plan.batches[worst]
    longest = int(members[clips.extents[members, 0].argmax()])
    cause += f" Its longest clip is number {longest}, in {settings.clips[longest].path}."
    template = "{cause} Set or lower {@frame_budget} or {@size}, or raise max_batch_bytes."
    raise ValueError(Message(template, cause=cause))
