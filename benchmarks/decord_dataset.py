"""The peer: a ``Dataset`` on decord, as people write it, for ``DataLoader``."""

import math
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset
from workloads import FPS, SHORT_SIDE, SIZE

from gpuload import Clip

Sample = tuple[torch.Tensor, int]

_SHARED = Path("/dev/shm")


class DecordDataset(Dataset[Sample]):
    """Takes the same frames as gpuload. With ``keep_open``, each worker reuses its readers."""

    def __init__(self, clips: Sequence[Clip], *, keep_open: bool) -> None:
        self._clips = clips
        self._keep_open = keep_open
        self._readers: dict[Path, Any] = {}
        self._sizes = {path: _scaled_size(path) for path in {clip.path for clip in clips}}

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, item: int) -> Sample:
        import decord

        clip = self._clips[item]
        height, width = self._sizes[clip.path]
        reader = self._readers.get(clip.path) or decord.VideoReader(
            str(clip.path), width=width, height=height, num_threads=1
        )
        if self._keep_open:
            self._readers[clip.path] = reader
        end_s = clip.end_s or len(reader) / reader.get_avg_fps()
        times_s = clip.start_s + np.arange(math.ceil((end_s - clip.start_s - 1e-3) * FPS)) / FPS
        with decord.bridge.use_torch():
            frames = reader.get_batch(((times_s + 1e-3 + 1e-9) * reader.get_avg_fps()).astype(int))
        top, left = round((height - SIZE) / 2), round((width - SIZE) / 2)
        return frames[:, top : top + SIZE, left : left + SIZE].permute(0, 3, 1, 2), clip.label


def has_shared_memory() -> bool:
    """Docker gives a container 64 MB unless told otherwise, which crashes ``DataLoader``."""
    return not _SHARED.exists() or shutil.disk_usage(_SHARED).free >= 2 << 30


def decord_loader(
    clips: Sequence[Clip], *, keep_open: bool, batch_size: int, workers: int
) -> Iterator[list[torch.Tensor]]:
    dataset = DecordDataset(clips, keep_open=keep_open)
    collate = _pad if has_shared_memory() else _pad_as_arrays
    for batch in DataLoader(dataset, batch_size, num_workers=workers, collate_fn=collate):
        yield [torch.as_tensor(part) for part in batch]


def _pad_as_arrays(samples: list[Sample]) -> list[Any]:
    return [part.numpy() for part in _pad(samples)]


def _pad(samples: list[Sample]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    clips, labels = zip(*samples, strict=True)
    video = pad_sequence(list(clips), batch_first=True)
    mask = torch.arange(video.shape[1]) < torch.tensor([len(clip) for clip in clips])[:, None]
    return video, mask, torch.tensor(labels)


def _scaled_size(path: Path) -> tuple[int, int]:
    with av.open(str(path), metadata_errors="ignore") as container:
        stream = container.streams.video[0]
        scale = SHORT_SIDE / min(stream.height, stream.width)
        return round(stream.height * scale), round(stream.width * scale)
