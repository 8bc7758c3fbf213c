"""Copying a square of pixels out of each of some frames, and nothing else of the video."""

import torch
from torch import Tensor


def reader_of(video: Tensor, width: int) -> "PixelReader":
    # Strips of an overlapping view would make a gradient many times the video's size.
    if video.is_cpu and not video.requires_grad and not torch.compiler.is_compiling():
        sides = zip(video.shape, video.stride(), strict=True)
        last = sum((size - 1) * stride for size, stride in sides)
        if video.numel() and last >= (width - 1) * video.stride(4):
            return StripReader(video, width, last)
    return PixelReader(video)


class PixelReader:
    """Reads ``[B, T, 3, H, W]`` a pixel at a time, which suits a GPU."""

    def __init__(self, video: Tensor) -> None:
        self._video = video

    def find(self, rows: Tensor, times: Tensor) -> Tensor:
        """Return the frames ``video[rows, times]`` as ``read`` wants them named, a row each."""
        return torch.stack([rows, times], 1)[:, :, None, None]

    def read(self, frames: Tensor, lines: Tensor) -> Tensor:
        """Return ``[N, 3, width, width]``, with any value where a line is outside the video.

        ``lines`` is ``[N, 2, width]``: the numbers of each square's columns, and of its rows.
        """
        (rows, times), (x, y) = frames.unbind(1), lines.unbind(1)
        y = y[:, :, None].clamp(0, self._video.shape[3] - 1)
        x = x[:, None].clamp(0, self._video.shape[4] - 1)
        return self._video[rows, times, :, y, x].permute(0, 3, 1, 2)


class StripReader(PixelReader):
    """Copies whole rows of pixels, which a CPU does far faster. ``last`` is the last's offset."""

    def __init__(self, video: Tensor, width: int, last: int) -> None:
        super().__init__(video)
        self._last_start = last - (width - 1) * video.stride(4)
        self._strips = video.as_strided((self._last_start + 1, width), (1, video.stride(4)))
        self._memory = video.as_strided((last + 1,), (1,))

    def find(self, rows: Tensor, times: Tensor) -> Tensor:
        strides = self._video.stride()
        frames = rows * strides[0] + times * strides[1]
        return frames[:, None, None] + torch.arange(3, device="cpu")[:, None] * strides[2]

    def read(self, frames: Tensor, lines: Tensor) -> Tensor:
        width, (down, across) = lines.shape[2], self._video.stride()[3:]
        x, y = lines.chunk(2, 1)
        starts = frames.add(x[..., :1], alpha=across)
        starts = starts.add(y.clamp(0, self._video.shape[3] - 1), alpha=down).flatten()

        # A strip that hangs over a frame's edge runs on into the memory beside it, harmlessly.
        allowed = starts.clamp(0, self._last_start)
        strips = self._strips.index_select(0, allowed)
        if not allowed.equal(starts):  # These would run off an end of the whole video.
            moved = allowed != starts
            places = starts[moved][:, None] + torch.arange(width, device="cpu") * across
            strips[moved] = self._memory[places.clamp(0, len(self._memory) - 1)]
        return strips.view(-1, 3, width, width)
