"""Labels as they arrive in a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpuload.labels.heads import by_head, from_heads, map_heads
from gpuload.labels.values import NO_LABEL

Labels = Tensor | dict[str, Tensor] | None

TARGET_DTYPES = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float32}
"""What each of NumPy's kinds of number becomes as a target."""


def as_label(values: Tensor) -> Tensor:
    """Floats become float32, and all other numbers int64, which is what torch's losses take."""
    return values.float() if values.is_floating_point() else values.long()


def padding_for(dtype: torch.dtype) -> int:
    """Return what stands where there is no label."""
    return NO_LABEL if dtype == torch.int64 else 0


def empty_targets(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[NDArray[Any], int]:
    """Return room in a batch for targets of this dtype, and what to pad them with."""
    values: NDArray[Any] = np.empty(shape, TARGET_DTYPES[dtype.kind])
    return values, padding_for(torch.from_numpy(values).dtype)


def stack_labels(labels: Sequence[Any]) -> Labels:
    """Stack the labels of several clips, which are all of one kind."""
    rows = [by_head(label) for label in labels]
    columns = {head: np.array([row[head] for row in rows]) for head in rows[0]}
    stacked: Labels = from_heads({h: as_label(torch.from_numpy(x)) for h, x in columns.items()})
    return stacked


def blanked(labels: Labels, rows: Tensor) -> Labels:
    """Return the labels with values that no loss counts in these rows, which are fillers."""
    blank: Labels = map_heads(lambda own: own.index_fill(0, rows, padding_for(own.dtype)), labels)
    return blank
