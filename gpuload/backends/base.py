"""What every backend does, and the two forms in which it can deliver pixels."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gpuload.cut import Piece, StepLimits
from gpuload.index import StreamInfo, VideoIndex


class Picture(NamedTuple):
    """The window of ``piece.frames[number]`` on the host: ``[H, W, 3]``, not yet flipped."""

    piece: Piece
    number: int
    pixels: NDArray[np.uint8]


class Block(NamedTuple):
    """Every step of several pieces: ``[pieces, T, 3, H, W]``, flipped and padded with zeros."""

    pieces: Sequence[Piece]
    video: torch.Tensor


class Backend(ABC):
    """Making a backend raises ``BackendError`` if it cannot run. Its methods are thread-safe."""

    name: str

    @abstractmethod
    def refusal(self, index: VideoIndex, scaled_pixels: int) -> str | None:
        """Why this file might come out wrong here, or ``None`` if it can be decoded."""

    @abstractmethod
    def group(self, pieces: Sequence[Piece]) -> list[list[Piece]]:
        """Divide one batch's pieces among calls to :meth:`decode`, which may run at once."""

    @abstractmethod
    def decode(self, pieces: Sequence[Piece]) -> Generator[Picture | Block]:
        """Yield all of the pieces' pixels, or raise. Until the last, none is trusted."""

    def step_limits(self, stream: StreamInfo, scaled_pixels: int) -> StepLimits:
        return StepLimits()

    def peak_bytes(self, stream: StreamInfo, rows: int, steps: int, scaled_pixels: int) -> int:
        """The memory on the batches' device that decoding ``steps`` in ``rows`` clips takes."""
        return 0

    def release(self) -> None:  # noqa: B027
        """Free threads and memory. They are taken again if :meth:`decode` is called."""


class HostBackend(Backend):
    """A backend that decodes one piece at a time on the CPU."""

    @abstractmethod
    def pictures(self, piece: Piece) -> Iterator[NDArray[np.uint8]]:
        """Yield the ``Picture.pixels`` of each of ``piece.frames``, in order."""

    def group(self, pieces: Sequence[Piece]) -> list[list[Piece]]:
        # Largest first, so that the threads finish a batch together.
        return [[piece] for piece in sorted(pieces, key=lambda piece: -piece.source_pixels)]

    def decode(self, pieces: Sequence[Piece]) -> Generator[Picture]:
        for piece in pieces:
            for number, pixels in enumerate(self.pictures(piece)):
                yield Picture(piece, number, pixels)
