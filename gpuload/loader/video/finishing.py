"""The last stage, in the loop's own thread: from decoded frames to the batch that the loop gets."""

from collections.abc import Sequence

from torch import Tensor

from gpuload.batch.assemble import RowFacts, assemble
from gpuload.batch.augment import augment_rows
from gpuload.batch.batch import Batch
from gpuload.batch.layouts import zeros_in
from gpuload.batch.padded import first_and_last
from gpuload.labels.tensors import stack_labels
from gpuload.loader.video.indexing import IndexedClips
from gpuload.loader.video.targets import add_targets
from gpuload.plan.rows import Row
from gpuload.proxy.sizes import recorded_size


def finished(clips: IndexedClips, epoch: int, video: Tensor, rows: Sequence[Row | None]) -> Batch:
    """``video`` is uint8, and ``None`` stands for a filler row."""
    settings, pixels = clips.settings, clips.settings.pixels
    views = settings.batching.views.rows
    facts = [
        RowFacts.of(row) if row else RowFacts(video.shape[3:], view=n % views)
        for n, row in enumerate(rows)
    ]
    if pixels.augment is not None:
        augment_rows(pixels.augment, video, rows, settings.planner.seed, epoch)
    video = pixels.convert(video, [row.extent if row else (0, 0, 0) for row in rows])
    labels = stack_labels([(row.clip if row else settings.clips[0]).label for row in rows])
    marks = first_and_last([row.pick if row else None for row in rows])
    batch = assemble(video, labels, facts, recorded_size, **marks)
    add_targets(batch, [row for row in rows if row], clips)
    pixels.lay_out(batch)
    return batch


def blank_video(clips: IndexedClips, rows: int, slots: int, height: int, width: int) -> Tensor:
    shape = rows, slots, 3, height, width
    return zeros_in(clips.settings.pixels.layout, shape, clips.transfer.device)


def filler_video(clips: IndexedClips) -> Tensor:
    """Return one clip's rows with no real frame, in the size of the longest clip."""
    extents, batching = clips.extents, clips.settings.batching
    size = extents[extents[:, 0].argmax(), 1:].clip(1).tolist()
    slots = batching.pad_to_multiple_of if clips.settings.planner.sampling.slots else 1
    return blank_video(clips, batching.views.rows, slots, *size)
