"""Putting a batch's other fields beside its video."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gpuload.batch.batch import Batch
from gpuload.batch.origins import FindSize, Origin, RowClips
from gpuload.batch.padded import FILLER_INDEX, shared_fields
from gpuload.batch.transfer import send
from gpuload.clips.clip import Clip
from gpuload.labels.tensors import Labels
from gpuload.plan.rows import Row


class RowFacts(NamedTuple):
    """What a batch says about one of its rows. The defaults are those of a filler row."""

    size: Sequence[int]
    clip_number: int = FILLER_INDEX
    times_s: NDArray[np.float64] = np.empty(0)
    box: Sequence[float] = (0, 0, 0, 0)
    flipped: bool = False
    view: int = 0
    clip: Clip | None = None
    origin: Origin | None = None

    @classmethod
    def of(cls, row: Row) -> "RowFacts":
        return cls(
            size=row.extent[1:],
            clip_number=row.pick.clip_number,
            times_s=row.times_s,
            box=row.box,
            flipped=row.crop.flipped,
            view=row.pick.view,
            clip=row.clip,
            origin=Origin(row.crop, row.original),
        )


def assemble(
    video: torch.Tensor,
    labels: Labels,
    rows: Sequence[RowFacts],
    find_size: FindSize | None = None,
    **more: Any,
) -> Batch:
    """Make the batch of a padded video, and send what a model needs to that video's device.

    ``find_size`` comes with a loader's rows, which know their origins.
    """
    origins = [row.origin for row in rows] if find_size else None
    slots, lengths = video.shape[1], [len(row.times_s) for row in rows]
    times_s = np.full((len(rows), slots), np.nan)
    for padded, row in zip(times_s, rows, strict=True):
        padded[: len(row.times_s)] = row.times_s
    batch = Batch(
        video=video,
        sizes=torch.from_numpy(np.array([row.size for row in rows], np.int64)),
        times_s=torch.from_numpy(times_s),
        boxes=torch.from_numpy(np.array([row.box for row in rows], np.float32)),
        flipped=torch.from_numpy(np.array([row.flipped for row in rows])),
        views=torch.from_numpy(np.array([row.view for row in rows], np.int64)),
        clips=RowClips((row.clip for row in rows), origins, find_size),
        **shared_fields(labels, [row.clip_number for row in rows], lengths, slots),
        **more,
    )
    return batch if video.is_cpu else batch._map(lambda tensor: send(tensor, video.device))
