"""What each loader's ``weights`` are for."""

from collections.abc import Sequence
from typing import Any

from gpuload.arrays.dataset import Dataset, Inputs
from gpuload.clips import Clip
from gpuload.labels.heads import Head, by_head
from gpuload.plan.weights import Weighed


def weighed_clips(clips: Sequence[Clip]) -> Weighed:
    def labels() -> dict[Head, Any]:
        def of(head: Head) -> Any:
            return (clip.label if head is None else clip.label[head] for clip in clips)

        return {head: of(head) for head in by_head(clips[0].label)}

    return Weighed("clip", len(clips), lambda n: f"clip {n} ({clips[n].path})", labels)


def weighed_arrays(arrays: Inputs | Dataset) -> Weighed:
    def labels() -> dict[Head, Any]:
        return {head: table.tolist() for head, table in arrays.labels.items()}

    if isinstance(arrays, Dataset):
        return Weighed("array", len(arrays.features.lengths), arrays.features.name, labels)
    total = len(arrays.features) if isinstance(arrays.features, list) else None
    return Weighed("array", total, "arrays[{}]".format, labels)
