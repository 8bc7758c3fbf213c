"""What the training loop gets from an ``ArrayLoader``."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from gpuload.batch.padded import Labels, Padded, map_labels


@dataclass(eq=False, repr=False, kw_only=True)
class ArrayBatch(Padded):
    """Padded windows. Unpacks and indexes as ``features, mask, labels``. It is yours to keep.

    Row ``r`` is ``arrays[indices[r]][starts[r] : starts[r] + lengths[r]]``.
    """

    features: Tensor
    """``[B, T, ...]``, zero where padded."""
    mask: Tensor
    """Bool ``[B, T]``, True on real frames, which come first in each row."""
    labels: Labels
    """``[B, ...]``: those of each row's array."""
    targets: Labels
    """``[B, T, ...]``. Integers are padded with -100, and floats and bool with 0."""
    lengths: Tensor
    """Int64 ``[B]``. This field and those below stay on the CPU."""
    indices: Tensor
    """Int64 ``[B]``: which of the loader's arrays each row is from."""
    starts: Tensor
    """Int64 ``[B]``: the frame of that array at which the row starts."""

    def unpadded(self) -> list[Tensor]:
        """Each row's real ``[frames, ...]``, as a view. A filler row has no frames."""
        return [row[:n] for row, n in zip(self.features, self.lengths.tolist(), strict=True)]

    def _frames(self) -> Tensor:
        return self.features

    def _map(self, move: Callable[[Tensor], Tensor]) -> Self:
        labels, targets = map_labels(self.labels, move), map_labels(self.targets, move)
        features, mask = move(self.features), move(self.mask)
        return replace(self, features=features, mask=mask, labels=labels, targets=targets)

    def __repr__(self) -> str:
        parts = self._summary("features", labels=self.labels, targets=self.targets)
        return f"ArrayBatch({', '.join(parts)})"
