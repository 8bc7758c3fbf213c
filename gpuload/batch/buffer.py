"""The uint8 video of one batch, while threads fill it in."""

import threading
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpuload._common.streams import Mark
from gpuload.batch.layouts import Layout, zeros_in
from gpuload.batch.staging import Stage
from gpuload.batch.transfer import DeviceTransfer, send
from gpuload.batch.writing import as_stored, write_frames, write_slots
from gpuload.decode.base import DeviceFrames, Frames, HostFrames, HostPlanes, OnHost, StreamedFrames
from gpuload.fetch.types import RowPart
from gpuload.plan.rows import Row


class Buffer(Protocol):
    """Where decoders write their frames."""

    def add(self, frames: Frames) -> None: ...

    def finish(self, rows: Sequence[Row]) -> Tensor: ...


class BatchBuffer:
    """Each part has its own place here, so the result does not depend on the threads' order.

    For the CPU, a frame is copied once, into place. For a GPU, it is copied to pinned memory, as
    RGB or as planes, and uploaded with others of its part, so padding is never sent. Frames that
    are on the device already, and are the whole batch, are not copied.
    """

    def __init__(
        self, rows: Sequence[Row], multiple: int, transfer: DeviceTransfer, layout: Layout = "BTCHW"
    ) -> None:
        self._rows = rows
        self._multiple = multiple
        self._transfer = transfer
        self._layout = layout
        self._shape = _padded_shape(rows, multiple)
        self._lock = threading.Lock()
        self._video: Tensor | None = None
        self._on_host: NDArray[np.uint8] | None = None
        self._mark: Mark = None
        self._open: dict[RowPart, NDArray[np.uint8]] = {}
        """The place of each part that is being written on the host, as its frames are stored."""
        self._stages: dict[RowPart, Stage] = {}
        """The frames of each part that have yet to be uploaded."""

    def add(self, frames: Frames) -> None:
        if isinstance(frames, DeviceFrames):
            self._add_from_device(frames)
        elif isinstance(frames, StreamedFrames):
            self._add_from_stream(frames)
        elif isinstance(frames, HostPlanes) or self._transfer.uploads:
            self._stage(frames)
        else:
            self._add_from_host(frames)

    def finish(self, rows: Sequence[Row]) -> Tensor:
        """Return ``[B, T, 3, H, W]`` of these rows, once all their parts have been added."""
        video = self._transfer.hand_over(self._padded(), self._mark).to(self._transfer.device)
        self._video, self._on_host, self._open, self._stages = None, None, {}, {}
        for number, row in enumerate(self._rows):
            if (row.frames[1:] < row.frames[:-1]).any():
                _put_in_order(video[number, : len(row.frames)], row)
        if len(rows) == len(self._rows):
            return video
        _, slots, _, height, width = shape = _padded_shape(rows, self._multiple)
        kept = [video[self._rows.index(row), :slots, :, :height, :width] for row in rows]
        return torch.stack(kept, out=zeros_in(self._layout, shape, video.device))

    def _add_from_host(self, frames: HostFrames) -> None:
        part = frames.part
        if part not in self._open:
            # Torch would release the GIL several times to make this view.
            video = self._padded_on_host()
            self._open[part] = as_stored(video[self._index_of(part)], part.crop)
        write_frames(self._open[part], frames)

    def _stage(self, frames: OnHost) -> None:
        part = frames.part
        # A part that begins again has lost its first backend, or its decoding process.
        stage = self._stages.get(part) if frames.first else None
        if stage and not stage.takes(frames):
            self._upload(part)
            stage = None
        if not stage:
            stage = self._stages[part] = Stage(frames, self._transfer)
        stage.add(frames)
        if stage.is_full:
            self._upload(part)

    def _upload(self, part: RowPart) -> None:
        place = self._place(part)
        with self._transfer.uploading, self._lock, self._transfer.aside():
            self._stages.pop(part).upload(place)
            self._mark = self._transfer.mark()

    def _add_from_device(self, frames: DeviceFrames) -> None:
        if frames.video.shape == self._shape and all(
            (part.row, len(part.slots)) == (row, len(self._rows[row].frames))
            and not part.crop.transpose
            for row, part in enumerate(frames.parts)
        ):
            self._video = frames.video
            return
        for part, padded in zip(frames.parts, frames.video, strict=True):
            pixels = padded[: len(part.slots), :, : part.crop.y.length, : part.crop.x.length]
            self._paste(part, pixels.mT if part.crop.transpose else pixels)

    def _add_from_stream(self, frames: StreamedFrames) -> None:
        part, place = frames.part, self._place(frames.part)
        with self._lock, self._transfer.aside():
            pixels = self._transfer.hand_over(frames.pixels, frames.ready)
            write_slots(place.mT if part.crop.transpose else place, part, frames.first, pixels)
            self._mark = self._transfer.mark()

    def _paste(self, part: RowPart, pixels: Tensor) -> None:
        place = self._place(part)
        with self._lock, self._transfer.aside():
            place.copy_(pixels.to(place.device, non_blocking=True))
            self._mark = self._transfer.mark()

    def _place(self, part: RowPart) -> Tensor:
        return self._padded()[self._index_of(part)]

    def _index_of(self, part: RowPart) -> tuple[int | slice, ...]:
        _, height, width = self._rows[part.row].extent
        slots = slice(part.first_slot, part.first_slot + len(part.slots))
        return part.row, slots, slice(None), slice(height), slice(width)

    def _padded_on_host(self) -> NDArray[np.uint8]:
        if self._on_host is None:
            self._on_host = self._padded().numpy()
        return self._on_host

    def _padded(self) -> Tensor:
        transfer, layout = self._transfer, self._layout
        with self._lock, transfer.aside():
            if self._video is None and transfer.uploads:
                self._video = zeros_in(layout, self._shape, transfer.device)
            elif self._video is None:
                extents = [row.extent for row in self._rows]
                memory = transfer.host_memory.padded(self._shape, extents, layout)
                self._video = torch.from_numpy(memory)
            return self._video


def _put_in_order(slots: Tensor, row: Row) -> None:
    """A row that goes back was decoded forwards, so that each of its frames was decoded once."""
    sources = torch.from_numpy(row.sorted_frames.searchsorted(row.frames))
    slots.copy_(slots.index_select(0, send(sources, slots.device)))


def _padded_shape(rows: Sequence[Row], multiple: int) -> tuple[int, ...]:
    slots, height, width = np.max([(0, 0, 0), *(row.extent for row in rows)], axis=0).tolist()
    return len(rows), slots + -slots % multiple, 3, height, width
