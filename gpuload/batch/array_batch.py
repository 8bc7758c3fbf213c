"""What the training loop gets from an ``ArrayLoader``."""

from dataclasses import dataclass, field

from torch import Tensor

from gpuload.batch.padded import ON_DEVICE, PaddedBatch
from gpuload.labels.tensors import Labels


@dataclass(eq=False, repr=False, kw_only=True)
class ArrayBatch(PaddedBatch):
    """Features that are padded to one length. It unpacks and indexes as ``features, mask, labels``.

    It has ``B`` rows of ``T`` frames. Row ``r`` is
    ``arrays[indices[r]][starts[r] : starts[r] + lengths[r]]``. The loader never writes to a batch
    again, so you may keep it. To make one yourself, give the fields as keywords.
    """

    features: Tensor = field(metadata=ON_DEVICE)
    """The features, as ``[B, T, ...]``, with zeros for padding."""
    mask: Tensor = field(metadata=ON_DEVICE)
    """Which frames are real, as bool ``[B, T]``. They come first in each row, and are True."""
    labels: Labels = field(metadata=ON_DEVICE)
    """The label of each row's array, as ``[B, ...]``, a dict of such tensors, or ``None``."""
    targets: Labels = field(metadata=ON_DEVICE)
    """A value for each frame, as ``[B, T, ...]``, a dict of such tensors, or ``None``.

    Integers are padded with -100, and floats and bool with 0.
    """
    first: Tensor = field(default=None, metadata=ON_DEVICE)  # type: ignore[assignment]
    """Bool ``[B]``, True where a row holds its array's first chunk, or the whole of it."""
    last: Tensor = field(default=None, metadata=ON_DEVICE)  # type: ignore[assignment]
    """Bool ``[B]``, True where a row holds its array's last chunk, or the whole of it."""
    lengths: Tensor
    """The number of real frames in each row, as int64 ``[B]`` on the CPU."""
    indices: Tensor
    """Which of the loader's arrays each row is from, as int64 ``[B]`` on the CPU."""
    starts: Tensor
    """The frame of that array at which each row starts, as int64 ``[B]`` on the CPU."""

    def __post_init__(self) -> None:
        self._mark_whole_rows()

    def unpadded(self) -> list[Tensor]:
        """Return a view of each row's real ``[frames, ...]``. A filler row has no frames."""
        return [row[:n] for row, n in zip(self.features, self.lengths.tolist(), strict=True)]

    def __repr__(self) -> str:
        parts = self._summary(labels=self.labels, targets=self.targets)
        return f"ArrayBatch({', '.join(parts)})"
