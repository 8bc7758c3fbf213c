"""What every backend does, and the forms in which it can deliver pixels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpuload.decode.reasons import Refusal
from gpuload.decode.scaling_once import ScaledTogether
from gpuload.fetch.types import Cut, CutRules, DecodeTask, RowPart
from gpuload.index.summary import Traits
from gpuload.index.types import StreamInfo
from gpuload.plan.geometry import AxisCrop

if TYPE_CHECKING:  # A decoding process would take seconds to import torch.
    from torch import Tensor

    from gpuload._common.streams import Mark

Bands = Sequence[NDArray[np.uint8]]
"""Views of a decoder's own memory, each ``[frames, channels, H, W]``: R, G and B in turn."""

Picture = TypeVar("Picture")


class HostFrames(NamedTuple):
    """The crops of ``part.frames`` from number ``first`` on, not yet flipped or turned."""

    part: RowPart
    first: int
    bands: Bands


class HostPlanes(NamedTuple):
    """The samples from which a device makes the crops of ``part.frames``, from ``first`` on."""

    part: RowPart
    first: int
    bands: Bands
    """Y, U and V, each ``[frames, 1, rows, columns]``."""
    y: AxisCrop
    x: AxisCrop
    """How to scale and crop these samples. They are only a region of the picture."""
    colorspace: int
    full_range: bool


OnHost = HostFrames | HostPlanes


def kind_of(frames: OnHost) -> tuple[object, ...]:
    """Only frames of one kind can be joined. It changes if a stream's size or colours do."""
    shapes = tuple(band.shape[1:] for band in frames.bands)
    if isinstance(frames, HostPlanes):
        return shapes, frames.y, frames.x, frames.colorspace, frames.full_range
    return (shapes,)


class DeviceFrames(NamedTuple):
    """Every slot of several parts: ``[parts, T, 3, H, W]``, flipped and padded with zeros."""

    parts: Sequence[RowPart]
    video: "Tensor"


class StreamedFrames(NamedTuple):
    """The crops of ``part.frames`` from number ``first`` on, flipped but not yet turned."""

    part: RowPart
    first: int
    pixels: "Tensor"
    """They are ``[frames, 3, H, W]``, on the batch's device."""
    ready: "Mark"
    """On a GPU, the point in the decoder's stream at which the pixels have been written."""

    def on_host(self) -> "Tensor":
        """Wait for the pixels, and return them on the CPU."""
        if self.ready is not None:
            self.ready.synchronize()
        return self.pixels.cpu()


Frames = OnHost | DeviceFrames | StreamedFrames


class Backend(ABC):
    """Making a backend raises ``BackendError`` if it cannot run. Its methods are thread-safe.

    ``scaled_pixels`` is the number of pixels that one of a file's frames has in a batch.
    """

    name: str
    keeps_failed_files = False
    """A failure on the GPU costs a whole run, so by default a file that had one leaves for good."""
    uses_gpu = False
    gives_planes = False
    """Whether it leaves conversion to the batch's device, where that is fewer bytes to upload."""
    max_bytes = 0
    """The GPU memory that it may use. The router lowers this if two backends must share it."""

    def refusal(self, traits: Traits, scaled_pixels: int) -> str | None:
        """Say why this file might come out wrong here, or return ``None``. Nothing is changed."""
        return None

    def drawback(self, traits: Traits) -> str | None:
        """Say why a file that it can take is better left to a later backend, under ``auto``."""
        return None

    def admit(self, traits: Traits) -> Refusal | None:
        """Get ready for a file that is not refused. That may still show it to be unfit."""
        return None

    @abstractmethod
    def cut_rules(self, stream: StreamInfo, scaled_pixels: int) -> CutRules:
        """Say how the packets of such a file must be cut."""

    def group(self, cuts: Sequence[Cut]) -> list[list[Cut]]:
        """Divide one batch's cuts among calls to :meth:`decode`, which may run at once."""
        return [[cut] for cut in cuts]

    @abstractmethod
    def decode(self, tasks: Sequence[DecodeTask]) -> Generator[Frames]:
        """Yield all of the tasks' pixels, or raise. Until the last, none is trusted."""

    def peak_bytes(
        self, streams: Collection[StreamInfo], rows: int, slots: int, scaled_pixels: int
    ) -> int:
        """Return how much of ``max_bytes`` it takes to decode ``slots`` in ``rows`` from these."""
        return 0

    def release(self) -> None:  # noqa: B027
        """Free threads and memory. They are taken again if :meth:`decode` is called."""


class HostBackend(Backend, Generic[Picture]):
    """A backend that decodes one cut at a time on the CPU, once for all of its parts."""

    keeps_failed_files = True

    @abstractmethod
    def pictures(self, task: DecodeTask) -> Iterator[Picture]:
        """Decode each of the cut's ``frames``, in order."""

    @abstractmethod
    def cropper(self, part: RowPart, stream: StreamInfo) -> Callable[[Picture], Iterator[Bands]]:
        """Return what takes each of the part's pictures. It may hold some back until the last."""

    def planes(self, picture: Picture, group: ScaledTogether, number: int) -> list[HostPlanes]:
        """Return the samples of the group's frame for its parts, or none if it must be RGB."""
        return []

    def decode(self, tasks: Sequence[DecodeTask]) -> Generator[OnHost]:
        (task,) = tasks
        groups, stream = ScaledTogether.among(task.cut.parts), task.cut.file.stream
        showing: dict[int, list[ScaledTogether]] = {}
        for group in groups:
            for frame in group.whole.frames.tolist():
                showing.setdefault(frame, []).append(group)
        croppers = {group: self.cropper(group.whole, stream) for group in groups}
        done = dict.fromkeys(groups, 0)
        for frame, picture in zip(task.cut.frames.tolist(), self.pictures(task), strict=True):
            for group in showing[frame]:
                if planes := self.planes(picture, group, done[group]):
                    yield from planes
                    done[group] += 1
                    continue
                for bands in croppers[group](picture):
                    if group.is_lone:
                        yield HostFrames(group.whole, done[group], bands)
                    else:
                        yield from _shared_out(group, done[group], bands)
                    done[group] += len(bands[0])


def _shared_out(group: ScaledTogether, first: int, bands: Bands) -> Iterator[HostFrames]:
    shares = list(group.shares(first, len(bands[0])))
    if len(shares) > 1 and bands[0].strides[3] > 1:
        # Parting R, G and B takes many times as long as a plain copy, so it is done once.
        bands = [np.ascontiguousarray(band) for band in bands]
    for part, start, pictures, rows, columns in shares:
        yield HostFrames(part, start, [band[pictures, :, rows, columns] for band in bands])
