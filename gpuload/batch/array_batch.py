"""What the training loop gets from an ``ArrayLoader``."""

from dataclasses import dataclass, field

from torch import Tensor

from gpuload.batch.padded import ON_DEVICE, PaddedBatch
from gpuload.labels.tensors import Labels


@dataclass(eq=False, repr=False, kw_only=True)
class ArrayBatch(PaddedBatch):
    """Padded windows. Unpacks and indexes as ``features, mask, labels``. It is yours to keep.

    Row ``r`` is ``arrays[indices[r]][starts[r] : starts[r] + lengths[r]]``.
    """

    features: Tensor = field(metadata=ON_DEVICE)
    """``[B, T, ...]``, zero where padded."""
    mask: Tensor = field(metadata=ON_DEVICE)
    """Bool ``[B, T]``, True on real frames, which come first in each row."""
    labels: Labels = field(metadata=ON_DEVICE)
    """``[B, ...]``: those of each row's array."""
    targets: Labels = field(metadata=ON_DEVICE)
    """``[B, T, ...]``. Integers are padded with -100, and floats and bool with 0."""
    first: Tensor = field(default=None, metadata=ON_DEVICE)  # type: ignore[assignment]
    """Bool ``[B]``: True at an array's first chunk. Without chunks, it is for every real row."""
    last: Tensor = field(default=None, metadata=ON_DEVICE)  # type: ignore[assignment]
    """Bool ``[B]``: likewise, its last chunk."""
    lengths: Tensor
    """Int64 ``[B]``. This field and those below stay on the CPU."""
    indices: Tensor
    """Int64 ``[B]``: which of the loader's arrays each row is from."""
    starts: Tensor
    """Int64 ``[B]``: the frame of that array at which the row starts."""

    def __post_init__(self) -> None:
        self._mark_whole_rows()

    def unpadded(self) -> list[Tensor]:
        """Each row's real ``[frames, ...]``, as a view. A filler row has no frames."""
        return [row[:n] for row, n in zip(self.features, self.lengths.tolist(), strict=True)]

    def __repr__(self) -> str:
        parts = self._summary(labels=self.labels, targets=self.targets)
        return f"ArrayBatch({', '.join(parts)})"
