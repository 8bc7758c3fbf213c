"""Making a ``Batch`` from the samples of a user's own ``Dataset``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpuload.batch.assemble import RowFacts, assemble
from gpuload.batch.batch import Batch
from gpuload.labels.tensors import Labels, as_label, padding_for


def collate(samples: Sequence[Any]) -> Batch:
    """Pad ``samples`` of any length and size into a :class:`Batch`, for a ``DataLoader``.

    Give this function to the ``DataLoader`` as its ``collate_fn``.

    A sample is a video ``[T, 3, H, W]``, or ``(video, labels)``, or a mapping with ``"video"``
    and labels. Labels are a number, a sequence or an array, or a mapping of names to those.

    A label that starts with its video's ``T``, or ends with its ``H, W``, is padded as the video
    is. Integers become int64 and are padded with -100, and floats become float32 and are padded
    with 0. Arrays of bool or uint8 keep their dtype and are padded with 0.

    ``indices`` are places in ``samples``. ``times_s`` are NaN and ``clips`` are ``None``, as
    neither is known here.
    """
    if not len(samples):
        raise ValueError("collate() was given no samples.")
    videos, labels = zip(*(_split(row, sample) for row, sample in enumerate(samples)), strict=True)
    for row, video in enumerate(videos):
        if video.ndim != 4 or video.shape[1] != 3 or not video.numel():
            raise ValueError(
                f"Sample {row}: the video must be [T, 3, H, W] and not empty, got "
                f"{list(video.shape)}. For [T, H, W, 3], use video.permute(0, 3, 1, 2)."
            )
    _require_alike("the video's dtype", [video.dtype for video in videos])
    rows = []
    for number, video in enumerate(videos):
        length, _, height, width = video.shape
        times_s = np.full(length, np.nan)
        rows.append(RowFacts((height, width), number, times_s, box=(0, 0, width, height)))
    return assemble(_pad(videos, 0), _labels(labels, videos), rows)


def _split(row: int, sample: Any) -> tuple[Tensor, Any]:
    labels = None
    if isinstance(sample, Mapping) and "video" in sample:
        labels = {name: value for name, value in sample.items() if name != "video"} or None
        if labels and list(labels) in (["label"], ["labels"]):
            (labels,) = labels.values()
        sample = sample["video"]
    elif isinstance(sample, tuple | list) and len(sample) in (1, 2):
        labels = sample[1] if len(sample) == 2 else None
        sample = sample[0]
    if not isinstance(sample, Tensor | np.ndarray):
        raise TypeError(
            f"Sample {row} must be a video, (video, labels), or a mapping with 'video', where "
            "the video is a tensor or an array. Put several labels in a mapping."
        )
    return _tensor(sample), labels


def _tensor(value: Any) -> Tensor:
    # It is copied, as torch takes neither read-only arrays nor flipped ones.
    return value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))


def _require_alike(what: str, values: Sequence[Any]) -> None:
    for row, value in enumerate(values):
        if value != values[0]:
            raise ValueError(
                f"Samples must agree in {what}: sample 0 has {values[0]}, "
                f"and sample {row} has {value}."
            )


def _labels(labels: Sequence[Any], videos: Sequence[Tensor]) -> Labels:
    def names(label: Any) -> Any:
        if isinstance(label, Mapping):
            return sorted(label)
        return "none" if label is None else "one"

    _require_alike("their labels", [names(label) for label in labels])
    if isinstance(labels[0], Mapping):
        return {k: _stack(f"label {k!r}", [x[k] for x in labels], videos) for k in labels[0]}
    return None if labels[0] is None else _stack("the label", labels, videos)


def _stack(name: str, values: Sequence[Any], videos: Sequence[Tensor]) -> Tensor:
    tensors = [_label_tensor(name, row, value) for row, value in enumerate(values)]
    _require_alike(f"the dtype of {name}", [tensor.dtype for tensor in tensors])
    pairs = list(zip(tensors, videos, strict=True))
    per_frame = all(label.shape[:1] == video.shape[:1] for label, video in pairs)
    per_pixel = all(label.shape[-2:] == video.shape[-2:] for label, video in pairs)
    fixed = slice(1 if per_frame else 0, -2 if per_pixel else None)
    for row, label in enumerate(tensors):
        if label.ndim != tensors[0].ndim or label.shape[fixed] != tensors[0].shape[fixed]:
            raise ValueError(
                f"Sample {row}: {name} has shape {list(label.shape)}, and sample 0's has "
                f"{list(tensors[0].shape)}. Shapes may differ only where every sample's label "
                "starts with its video's T, or ends with its H, W."
            )
    return _pad(tensors, padding_for(tensors[0].dtype))


def _label_tensor(name: str, row: int, value: Any) -> Tensor:
    try:
        tensor = _tensor(value)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"Sample {row}: {name} must be a number, or a sequence or array of numbers, "
            f"got {value!r:.60}. Give class names an integer id."
        ) from error
    if tensor.ndim and tensor.dtype in (torch.bool, torch.uint8):
        return tensor
    return as_label(tensor)


def _pad(tensors: Sequence[Tensor], fill: int) -> Tensor:
    shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
    padded = tensors[0].new_full((len(tensors), *shape), fill)
    for row, tensor in enumerate(tensors):
        padded[row][tuple(map(slice, tensor.shape))] = tensor
    return padded
