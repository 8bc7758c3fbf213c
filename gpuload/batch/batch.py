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
    """Clips that are padded to one length. It unpacks and indexes as ``video, mask, labels``.

    It has ``B`` rows of ``T`` frames, each ``H`` pixels high and ``W`` wide. A filler is a row with
    no real frame, which stands in where a rank has no clip to give. The loader never writes to a
    batch again, so you may keep it. To make one yourself, use :func:`collate`, or give the fields
    as keywords.
    """

    video: Tensor = field(metadata=ON_DEVICE)
    """The upright RGB frames, as ``[B, T, 3, H, W]``, with zeros for padding.

    With ``layout="BCTHW"`` the shape is ``[B, 3, T, H, W]``.
    """
    mask: Tensor = field(metadata=ON_DEVICE)
    """Which frames are real, as bool ``[B, T]``. They come first in each row, and are True."""
    labels: Labels = field(metadata=ON_DEVICE)
    """Each row's label, as ``[B, ...]``. Mappings give a dict of tensors, and no labels ``None``.
    """
    targets: Labels = field(default=None, metadata=ON_DEVICE)
    """A value for each frame, as ``[B, T, ...]``, a dict of such tensors, or ``None``.

    Integers are padded with -100, and floats and bool with 0.
    """
    sizes: Tensor = field(metadata=ON_DEVICE)
    """Each row's real height and width, as int64 ``[B, 2]``."""
    first: Tensor = field(default=None, metadata=ON_DEVICE)  # type: ignore[assignment]
    """Bool ``[B]``, True where a row holds its clip's first chunk, or the whole of it."""
    last: Tensor = field(default=None, metadata=ON_DEVICE)  # type: ignore[assignment]
    """Bool ``[B]``, True where a row holds its clip's last chunk, or the whole of it."""
    lengths: Tensor
    """The number of real frames in each row, as int64 ``[B]`` on the CPU."""
    indices: Tensor
    """Each row's position in the loader's clips, as int64 ``[B]`` on the CPU. A filler has -1."""
    if TYPE_CHECKING:
        times_s: Tensor
        """When each frame is shown in its file, as float64 ``[B, T]`` on the CPU. Padding is NaN.
        """
        boxes: Tensor
        """Each row's crop as x0, y0, x1, y1, in pixels of the upright file.

        It is float32 ``[B, 4]``, on the CPU.
        """
        clips: list[Clip | None]
        """Each row's :class:`Clip`, or ``None`` for a filler."""
    else:  # Lightning would round real fields to half precision, and refuses a clip in one.
        times_s: InitVar[Tensor] = None
        boxes: InitVar[Tensor] = None
        clips: InitVar[list[Clip | None]] = None
    flipped: Tensor
    """Whether each row was flipped from left to right, as bool ``[B]`` on the CPU."""
    views: Tensor = None  # type: ignore[assignment]
    """Which view of its clip each row is, as int64 ``[B]`` on the CPU. It is 0 without ``views``.
    """
    errors: list[ClipError] = field(default_factory=list)
    """The errors of the clips that ``on_error="skip"`` left out of this batch."""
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
        """Return bool ``[B, H, W]``, True within each row's real picture. A filler row has none.

        It holds for every real frame. ``mask[:, :, None, None] & pixel_mask()[:, None]`` is the
        mask of both, ``[B, T, H, W]``.
        """
        y, x = (torch.arange(side, device=self.sizes.device) for side in self.video.shape[-2:])
        rows = (y < self.sizes[:, :1]) & self.mask.any(1, keepdim=True)
        return rows[:, :, None] & (x < self.sizes[:, 1:])[:, None]

    def unpadded(self) -> list[Tensor]:
        """Return a view of each row's real ``[frames, 3, height, width]``. A filler has no frames.

        With ``layout="BCTHW"`` it is ``[3, frames, height, width]``.
        """
        rows = zip(self.video, self.lengths.tolist(), self.sizes.tolist(), strict=True)
        time = self.layout.index("T") - 1
        return [row.narrow(time, 0, length)[..., :h, :w] for row, length, (h, w) in rows]

    def map_boxes(self, row: int, xyxy: ArrayLike | Tensor) -> Tensor:
        """Take boxes ``[..., 4]`` from the original video's upright pixels to those of one row.

        They go through the proxy cache, the scaling, the crop and the flip, and are not clipped.
        The result is float32 x0, y0, x1, y1, on the device that the boxes were on.

        Args:
            row: The number of the row in this batch.
            xyxy: The boxes, each as x0, y0, x1, y1.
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
