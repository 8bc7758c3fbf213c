"""The uint8 video of one batch, while threads fill it in."""

import threading
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpuload.batch.lane import Lane, Mark
from gpuload.batch.painting import as_stored, paint
from gpuload.decode import Block, Pictures
from gpuload.fetch import Piece
from gpuload.plan import PlannedClip


class Canvas:
    """For the CPU, a picture is copied once, into place. For a GPU, it is copied to pinned memory
    and uploaded with the rest of its piece, so padding is never sent. A block that is the whole
    batch is not copied.
    """

    def __init__(self, rows: Sequence[PlannedClip], multiple: int, lane: Lane) -> None:
        self._rows = rows
        self._multiple = multiple
        self._lane = lane
        self._shape = _padded_shape(rows, multiple)
        self._lock = threading.Lock()
        self._video: Tensor | None = None
        self._mark: Mark = None
        self._open: dict[Piece, tuple[Tensor, NDArray[np.uint8]]] = {}
        """Where the pieces that are being decoded are painted, and that as it is stored."""

    def add(self, part: Pictures | Block) -> None:
        if isinstance(part, Block):
            self._add_block(part)
        else:
            self._add_pictures(part)

    def finish(self, good: Sequence[int]) -> Tensor:
        """Return ``[B, T, 3, H, W]`` of the ``good`` rows, once all their parts have been added."""
        video = self._lane.hand_over(self._padded(), self._mark).to(self._lane.device)
        self._video = None
        if len(good) == len(self._rows):
            return video
        rows = [self._rows[row] for row in good]
        _, steps, _, height, width = _padded_shape(rows, self._multiple)
        return torch.stack([video[row, :steps, :, :height, :width] for row in good])

    def _add_pictures(self, pictures: Pictures) -> None:
        piece, lane = pictures.piece, self._lane
        if pictures.first == 0:
            place = self._place(piece)
            place = lane.staging(place.shape) if lane.uploads else place
            self._open[piece] = place, as_stored(place.numpy(), piece.view)
        paint(self._open[piece][1], pictures)
        if pictures.first + len(pictures.bands[0]) == len(piece.frames):
            painted, _ = self._open.pop(piece)
            if lane.uploads:
                self._paste(piece, painted)

    def _add_block(self, block: Block) -> None:
        if block.video.shape == self._shape and all(
            (piece.row, len(piece.repeats)) == (row, len(self._rows[row].frames))
            and not piece.view.transpose
            for row, piece in enumerate(block.pieces)
        ):
            self._video = block.video
            return
        for piece, padded in zip(block.pieces, block.video, strict=True):
            pixels = padded[: len(piece.repeats), :, : piece.view.y.length, : piece.view.x.length]
            self._paste(piece, pixels.mT if piece.view.transpose else pixels)

    def _paste(self, piece: Piece, pixels: Tensor) -> None:
        place = self._place(piece)
        with self._lock, self._lane.aside():
            place.copy_(pixels.to(place.device, non_blocking=True))
            self._mark = self._lane.mark()

    def _place(self, piece: Piece) -> Tensor:
        _, height, width = self._rows[piece.row].extent
        steps = slice(piece.first_step, piece.first_step + len(piece.repeats))
        return self._padded()[piece.row, steps, :, :height, :width]

    def _padded(self) -> Tensor:
        with self._lock, self._lane.aside():
            if self._video is None and self._lane.uploads:
                self._video = torch.zeros(self._shape, dtype=torch.uint8, device=self._lane.device)
            elif self._video is None:
                extents = [row.extent for row in self._rows]
                self._video = torch.from_numpy(self._lane.host.padded(self._shape, extents))
            return self._video


def _padded_shape(rows: Sequence[PlannedClip], multiple: int) -> tuple[int, ...]:
    steps, height, width = np.max([(0, 0, 0), *(row.extent for row in rows)], axis=0).tolist()
    return len(rows), steps + -steps % multiple, 3, height, width
