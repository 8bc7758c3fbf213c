"""The uint8 video of one batch, while threads fill it in."""

import threading
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from gpuload.backends import Block, Picture
from gpuload.cut import Piece
from gpuload.plan import PlannedClip


class Canvas:
    """Pictures are copied once, into place. A block that is the whole batch is not copied."""

    def __init__(self, rows: Sequence[PlannedClip], multiple: int) -> None:
        self._multiple = multiple
        self._rows = rows
        self._shape = _padded_shape(rows, multiple)
        self._lock = threading.Lock()
        self._host: NDArray[np.uint8] | None = None
        self._blocks: list[Block] = []

    def add(self, part: Picture | Block) -> None:
        if isinstance(part, Block):
            self._blocks.append(part)
            return
        with self._lock:
            if self._host is None:
                self._host = np.zeros(self._shape, np.uint8)  # Padding takes no pages until read.
        piece, view = part.piece, part.piece.view
        pixels = part.pixels[:: -1 if view.flip_y else 1, :: -1 if view.flip_x else 1]
        pixels = pixels.transpose((2, 1, 0) if view.transpose else (2, 0, 1))
        first, stop = piece.first_step + piece.repeats.searchsorted([part.number, part.number + 1])
        # NumPy, because torch would start a team of threads in each of ours.
        self._host[piece.row, first:stop, :, : pixels.shape[1], : pixels.shape[2]] = pixels

    def finish(self, good: Sequence[int], device: torch.device) -> torch.Tensor:
        """Return ``[B, T, 3, H, W]`` of the ``good`` rows, once all their parts have been added."""
        video = self._join(device)
        if len(good) == len(self._rows):
            return video
        _, steps, _, height, width = _padded_shape(
            [self._rows[row] for row in good], self._multiple
        )
        return video[list(good), :steps, :, :height, :width]

    def _join(self, device: torch.device) -> torch.Tensor:
        if self._host is not None:
            video = torch.from_numpy(self._host).to(device)
        elif len(self._blocks) == 1 and self._is_whole(self._blocks[0]):
            return self._blocks[0].video
        else:
            video = torch.zeros(self._shape, dtype=torch.uint8, device=device)
        for block in self._blocks:
            for piece, padded in zip(block.pieces, block.video, strict=True):
                _paste(video, piece, padded)
        return video

    def _is_whole(self, block: Block) -> bool:
        return block.video.shape == self._shape and all(
            piece.row == row and not piece.view.transpose for row, piece in enumerate(block.pieces)
        )


def _padded_shape(rows: Sequence[PlannedClip], multiple: int) -> tuple[int, ...]:
    steps, height, width = np.max([(0, 0, 0), *(row.extent for row in rows)], axis=0).tolist()
    return len(rows), steps + -steps % multiple, 3, height, width


def _paste(video: torch.Tensor, piece: Piece, padded: torch.Tensor) -> None:
    pixels = padded[: len(piece.repeats), :, : piece.view.y.length, : piece.view.x.length]
    if piece.view.transpose:
        pixels = pixels.mT
    steps, _, height, width = pixels.shape
    video[piece.row, piece.first_step : piece.first_step + steps, :, :height, :width] = pixels
