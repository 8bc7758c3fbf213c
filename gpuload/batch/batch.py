"""What the training loop gets."""

from dataclasses import InitVar, dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gpuload.batch.layouts import Layout
from gpuload.batch.origins import RowClips
from gpuload.batch.padded import ON_DEVICE, PaddedBatch
from gpuload.clips.clip import Clip
from gpuload.clips.errors import ClipError
from gpuload.labels.tensors import Labels


@dataclass(eq=False, repr=False, kw_only=True)
class Batch(PaddedBatch):
    """Padded clips. Unpacks and indexes as ``video, mask, labels``. It is yours to keep."""

    video: Tensor = field(metadata=ON_DEVICE)
    """``[B, T, 3, H, W]`` or ``[B, 3, T, H, W]``, RGB, upright, zero where padded."""
    mask: Tensor = field(metadata=ON_DEVICE)
    """Bool ``[B, T]``, True on real frames, which come first in each row."""
    labels: Labels = field(metadata=ON_DEVICE)
    targets: Labels = field(default=None, metadata=ON_DEVICE)
    """``[B, T, ...]``. Integers are padded with -100, and floats and bool with 0."""
    sizes: Tensor = field(metadata=ON_DEVICE)
    """Int64 ``[B, 2]``: each row's real height and width."""
    first: Tensor = field(default=None, metadata=ON_DEVICE)  # type: ignore[assignment]
    """Bool ``[B]``: True at a clip's first chunk. Without chunks, it is for every real row."""
    last: Tensor = field(default=None, metadata=ON_DEVICE)  # type: ignore[assignment]
    """Bool ``[B]``: likewise, its last chunk."""
    lengths: Tensor
    """Int64 ``[B]``. This field and those below stay on the CPU."""
    indices: Tensor
    """Int64 ``[B]``: each row's position in the loader's clips."""
    if TYPE_CHECKING:
        times_s: Tensor
        """Float64 ``[B, T]``: when each frame is shown in its file. NaN where padded."""
        boxes: Tensor
        """Float32 ``[B, 4]``: the crop as x0, y0, x1, y1, in pixels of the upright source."""
        clips: list[Clip | None]
        """Each row's :class:`Clip`, or ``None`` for a filler."""
    else:  # Lightning would round real fields to half precision, and refuses a clip in one.
        times_s: InitVar[Tensor] = None
        boxes: InitVar[Tensor] = None
        clips: InitVar[list[Clip | None]] = None
    flipped: Tensor
    """Bool ``[B]``: whether the row was flipped left to right after cropping."""
    views: Tensor = None  # type: ignore[assignment]
    """Int64 ``[B]``: which of its clip's adjacent rows each row is. It is 0 without ``views``."""
    errors: list[ClipError] = field(default_factory=list)
    """Of the clips that ``on_error="skip"`` left out of this batch."""
    layout: Layout = "BTCHW"
    """The order of ``video``'s axes."""

    def __post_init__(self, *values: Any) -> None:
        self.times_s, self.boxes, clips = values
        clips = [None] * len(self.mask) if clips is None else clips
        self.clips = clips if isinstance(clips, RowClips) else RowClips(clips)
        self._mark_whole_rows()
        if self.views is None:
            self.views = torch.zeros(len(self.mask), dtype=torch.int64)
        if self.video.shape[:1] != self.mask.shape[:1]:
            raise ValueError(
                f"video {list(self.video.shape)} and mask {list(self.mask.shape)} "
                "must have the same number of rows."
            )

    def pixel_mask(self) -> Tensor:
        """Bool ``[B, H, W]``, True within each row's real picture. A filler row has none.

        It holds for every real frame. ``mask[:, :, None, None] & pixel_mask()[:, None]`` is the
        mask of both, ``[B, T, H, W]``.
        """
        y, x = (torch.arange(side, device=self.sizes.device) for side in self.video.shape[-2:])
        rows = (y < self.sizes[:, :1]) & self.mask.any(1, keepdim=True)
        return rows[:, :, None] & (x < self.sizes[:, 1:])[:, None]

    def unpadded(self) -> list[Tensor]:
        """Each row's real ``[frames, 3, height, width]``, as a view. A filler row has no frames.

        With ``layout="BCTHW"`` it is ``[3, frames, height, width]``.
        """
        rows = zip(self.video, self.lengths.tolist(), self.sizes.tolist(), strict=True)
        time = self.layout.index("T") - 1
        return [row.narrow(time, 0, length)[..., :h, :w] for row, length, (h, w) in rows]

    def map_boxes(self, row: int, xyxy: ArrayLike | Tensor) -> Tensor:
        """Take boxes ``[..., 4]`` from the original video's upright pixels to those of one row.

        They go through the proxy cache, the scaling, the crop and the flip, and are not clipped.
        The result is float32 x0, y0, x1, y1, on the device that the boxes were on.
        """
        clips = self.clips if isinstance(self.clips, RowClips) else RowClips(self.clips)
        return clips.map_boxes(row, xyxy)

    def __repr__(self) -> str:
        parts = self._summary(labels=self.labels, targets=self.targets)
        if self.layout != "BTCHW":
            parts.insert(1, f"layout={self.layout}")
        if self.errors:
            parts.append(f"{len(self.errors)} skipped")
        return f"Batch({', '.join(parts)})"
