"""The uint8 videos of several steps of chunks, which are decoded in one pass."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from gpuload.batch.buffer import BatchBuffer
from gpuload.batch.layouts import Layout
from gpuload.batch.transfer import DeviceTransfer
from gpuload.decode.base import DeviceFrames, Frames
from gpuload.fetch.types import RowPart
from gpuload.plan.choosing import Chunk
from gpuload.plan.rows import Row


class ChunkBuffers:
    """Decoders take these rows as one batch, and each is written into its place in its own step."""

    def __init__(
        self, rows: Sequence[Row], shape: Sequence[int], transfer: DeviceTransfer, layout: Layout
    ) -> None:
        self._chunks = [_chunk_of(row) for row in rows]
        by_step: dict[int, dict[int, Row]] = {}
        for row, chunk in zip(rows, self._chunks, strict=True):
            by_step.setdefault(chunk.step, {})[chunk.row] = row
        self._steps = {n: _StepBuffer(own, shape, transfer, layout) for n, own in by_step.items()}
        self._placed: dict[RowPart, RowPart] = {}
        """Each part, with the number that its row has in its own step."""

    def add(self, frames: Frames) -> None:
        if isinstance(frames, DeviceFrames):
            for part, video in zip(frames.parts, frames.video, strict=True):
                buffer, placed = self._place(part)
                buffer.add(DeviceFrames([placed], video[None]))
        else:
            buffer, placed = self._place(frames.part)
            buffer.add(frames._replace(part=placed))

    def finish(self, rows: Sequence[Row]) -> Tensor:
        """Return the video of the step that these rows are of. Its other rows are 0."""
        return self._steps.pop(_chunk_of(rows[0]).step).finish(rows)

    def _place(self, part: RowPart) -> tuple[BatchBuffer, RowPart]:
        chunk = self._chunks[part.row]
        if part not in self._placed:
            self._placed[part] = replace(part, row=chunk.row)
        return self._steps[chunk.step], self._placed[part]


class _StepBuffer(BatchBuffer):
    """It has the one shape of all the batches, and no row ever moves up."""

    def __init__(
        self, rows: dict[int, Row], shape: Sequence[int], transfer: DeviceTransfer, layout: Layout
    ) -> None:
        count, slots, height, width = shape
        some = next(iter(rows.values()))
        idle = replace(some, frames=some.frames[:0])
        super().__init__([rows.get(place, idle) for place in range(count)], 1, transfer, layout)
        self._shape = count, slots, 3, height, width
        self._playing = rows

    def finish(self, rows: Sequence[Row]) -> Tensor:
        video = super().finish(self._rows)
        for failed in set(self._playing.values()).difference(rows):
            video[_chunk_of(failed).row].zero_()
        return video


def _chunk_of(row: Row) -> Chunk:
    assert row.pick.chunk is not None
    return row.pick.chunk
