"""What every backend does, and the two forms in which it can deliver pixels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from gpuload.fetch import Piece, StepLimits, Stretch
from gpuload.index import StreamInfo, VideoIndex
from gpuload.plan import PlannedClip

Bands = Sequence[NDArray[np.uint8]]
"""Views of a decoder's own memory, each ``[frames, channels, H, W]``: R, G and B in turn."""

Decoded = TypeVar("Decoded")


class Pictures(NamedTuple):
    """The windows of ``piece.frames`` from number ``first`` on, on the host, not yet flipped."""

    piece: Piece
    first: int
    bands: Bands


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
    def decode(self, pieces: Sequence[Piece]) -> Generator[Pictures | Block]:
        """Yield all of the pieces' pixels, or raise. Until the last, none is trusted."""

    def sharing_key(self, row: PlannedClip) -> Hashable:
        """Rows of one file can be decoded in one pass if their keys are equal."""
        return row.position

    def step_limits(self, stream: StreamInfo, scaled_pixels: int) -> StepLimits:
        return StepLimits()

    def peak_bytes(self, stream: StreamInfo, rows: int, steps: int, scaled_pixels: int) -> int:
        """The memory on the batches' device that decoding ``steps`` in ``rows`` clips takes."""
        return 0

    def release(self) -> None:  # noqa: B027
        """Free threads and memory. They are taken again if :meth:`decode` is called."""


class HostBackend(Backend, Generic[Decoded]):
    """A backend that decodes one stretch at a time on the CPU, once for all of its pieces."""

    @abstractmethod
    def pictures(self, piece: Piece) -> Iterator[Decoded]:
        """Decode each of ``piece.frames``, in order."""

    @abstractmethod
    def cropper(self, piece: Piece) -> Callable[[Decoded], Iterator[Bands]]:
        """Return what takes each of the piece's pictures. It may hold some back until the last."""

    def group(self, pieces: Sequence[Piece]) -> list[list[Piece]]:
        # The longest clips first, so that the threads finish a batch together. A clip's own
        # pieces stay in order, so that the disk need not seek between them.
        groups: dict[Stretch, list[Piece]] = {}
        for piece in sorted(pieces, key=lambda piece: -piece.stretch.whole_pixels):
            groups.setdefault(piece.stretch, []).append(piece)
        return list(groups.values())

    def decode(self, pieces: Sequence[Piece]) -> Generator[Pictures]:
        takers: dict[int, list[int]] = {}
        for number, piece in enumerate(pieces):
            for frame in piece.frames.tolist():
                takers.setdefault(frame, []).append(number)
        frames, croppers, done = sorted(takers), list(map(self.cropper, pieces)), [0] * len(pieces)
        pictures = self.pictures(replace(pieces[0], frames=np.array(frames)))
        for frame, picture in zip(frames, pictures, strict=True):
            for number in takers[frame]:
                for bands in croppers[number](picture):
                    yield Pictures(pieces[number], done[number], bands)
                    done[number] += len(bands[0])
