"""What gpuload is measured against: ``DataLoader`` over a dataset that decodes clip by clip.

A peer is given the planned rows, so that it does the same job whatever the options are.
"""

import io
import shutil
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from gpuload._common.pattern import difference
from gpuload.measure.job import Job
from gpuload.plan.geometry import Crop
from gpuload.plan.rows import Row
from gpuload.sources.files import open_source

Read = Callable[[Row], Tensor]
"""Gives a row's frames as ``[T, 3, H, W]``."""

_SHARED = Path("/dev/shm")


class DecordReader:
    """With ``keep_open``, each worker reuses its reader while the file stays the same."""

    def __init__(self, *, keep_open: bool) -> None:
        self._keep_open = keep_open
        self._latest: tuple[Any, Any] = None, None

    def __call__(self, row: Row) -> Tensor:
        import decord

        key = row.clip.path, row.crop.y.scaled, row.crop.x.scaled
        held, reader = self._latest
        if held != key:
            reader = decord.VideoReader(str(key[0]), height=key[1], width=key[2], num_threads=1)
        if self._keep_open:
            self._latest = key, reader
        with decord.bridge.use_torch():
            return cropped(reader.get_batch(row.frames).permute(0, 3, 1, 2), row.crop)


class PillowReader:
    """Reads the pictures of folders, and of archives too."""

    def __init__(self, job: Job) -> None:
        self._names = {path: i.pictures.names for path, i in job.indexes.items() if i.pictures}

    def __call__(self, row: Row) -> Tensor:
        size, frames = row.extent[:0:-1], []
        for number in row.frames.tolist():
            with open_source(row.clip.path / self._names[row.clip.path].name(number)) as file:
                image: Image.Image = Image.open(io.BytesIO(file.read()))
            image = image if image.mode == "RGB" else image.convert("RGB")
            if image.size == (row.crop.x.scaled, row.crop.y.scaled):
                frames.append(np.asarray(image.crop(row.box)))
            else:
                frames.append(np.asarray(image.resize(size, Image.Resampling.BILINEAR, row.box)))
        video = torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)
        return video.flip(3) if row.crop.flipped else video


def cropped(scaled: Tensor, crop: Crop) -> Tensor:
    frames = scaled[:, :, crop.y.start : crop.y.stop, crop.x.start : crop.x.stop]
    return frames.flip(3) if crop.flipped else frames


def has_shared_memory() -> bool:
    """Docker gives a container 64 MB unless told otherwise, which crashes ``DataLoader``."""
    return not _SHARED.exists() or shutil.disk_usage(_SHARED).free >= 2 << 30


class PeerLoader:
    """Yields ``video, mask``. Making one starts its workers, and each opens the first file.

    Whichever worker is free takes the next clip, so that none idles in a short epoch.
    """

    def __init__(self, read: Read, job: Job) -> None:
        workers, self._batch_size = job.options["num_workers"], job.options["batch_size"]
        self._slots = job.options.get("num_frames") or 0
        one_frame = replace(job.rows[0], frames=job.rows[0].frames[:1])
        order = [len(job.rows)] * workers
        self._loader = DataLoader(
            _Clips(read, [*job.rows, one_frame], as_arrays=not has_shared_memory()),
            batch_size=None,
            sampler=order,
            num_workers=workers,
            collate_fn=tuple,
            multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
            persistent_workers=workers > 0,
            in_order=False,
        )
        deque(self._loader, 0)
        order[:] = range(len(job.rows))

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return padded(_in_order(self._loader), self._batch_size, self._slots)


def padded(
    clips: Iterable[Tensor], batch_size: int, slots: int = 0
) -> Iterator[tuple[Tensor, Tensor]]:
    """``T`` is at least ``slots``."""
    clips = iter(clips)
    while own := [clip for _, clip in zip(range(batch_size), clips, strict=False)]:
        shape = len(own), *np.max([(slots, 0, 0, 0), *(c.shape for c in own)], axis=0).tolist()
        # On the CPU, NumPy's zeros cost nothing until they are touched. gpuload's are the same.
        on_cpu = own[0].is_cpu
        video = torch.from_numpy(np.zeros(shape, np.uint8)) if on_cpu else own[0].new_zeros(shape)
        for place, clip in zip(video, own, strict=True):
            place[tuple(map(slice, clip.shape))] = clip
        yield video, torch.arange(shape[1]) < torch.tensor([len(clip) for clip in own])[:, None]


def mismatch(batches: Iterable[Any], expected: Iterable[Any], tolerance: float) -> str | None:
    """How they differ, if a frame's mean absolute difference is over ``tolerance``, of 255."""
    for found, right in zip(batches, expected, strict=True):
        if found[0].shape != right[0].shape or not found[1].cpu().equal(right[1]):
            return "its clips have other lengths or sizes"
        if (error := max(map(difference, found[0], right[0]))) > tolerance:
            return f"a frame differs by {error:.1f} of 255"
    return None


def in_one_line(error: BaseException) -> str:
    """An error's first line says what happened, and any others list files or a stack.

    ``DataLoader`` puts a worker's traceback before it, whose own lines are indented.
    """
    text = str(error).strip() or repr(error)
    lines = text.rpartition("Traceback (most recent call last):\n")[2].splitlines()
    return next((line for line in lines if not line.startswith(" ")), lines[-1]).strip()


class _Clips(Dataset[tuple[int, Any]]):
    def __init__(self, read: Read, rows: Sequence[Row], *, as_arrays: bool) -> None:
        self._read, self._rows, self._as_arrays = read, rows, as_arrays

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, item: int) -> tuple[int, Any]:
        frames = self._read(self._rows[item])
        # In a worker, default_collate() copies the crop straight into shared memory.
        return item, frames.numpy().copy() if self._as_arrays else default_collate([frames])[0]


def _in_order(numbered: Iterable[tuple[int, Any]]) -> Iterator[Tensor]:
    early, numbers = {}, count()
    due = next(numbers)
    for number, frames in numbered:
        early[number] = frames
        while due in early:
            yield torch.as_tensor(early.pop(due))
            due = next(numbers)
