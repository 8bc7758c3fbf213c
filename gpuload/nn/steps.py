"""The order in which the model takes the glimpses of a batch."""

from typing import NamedTuple

import torch
from torch import Tensor

from gpuload.nn.masks import send
from gpuload.nn.packing import lay_out


class Steps(NamedTuple):
    """A step takes one glimpse in each of the first rows of ``order``, ``counts[step]`` in all.

    The glimpses are packed, one step after another. ``rows`` and ``columns`` give the place of each
    in a mask of ``shape``, and ``real`` is ``[N, 1]``, or ``None`` if no glimpse is of padding.
    """

    rows: Tensor
    columns: Tensor
    counts: list[int]
    order: Tensor
    real: Tensor | None
    shape: tuple[int, int]

    @classmethod
    def without_padding(cls, mask: Tensor, device: torch.device) -> "Steps":
        """A mask with nothing real has one step of no rows, so that every layer still runs."""
        rows, columns, counts, order = lay_out(mask, device)
        return cls(rows, columns, counts.tolist() or [0], order, None, (len(mask), mask.shape[1]))

    @classmethod
    def with_padding(cls, mask: Tensor, device: torch.device) -> "Steps":
        """These steps depend only on the mask's shape, so that one graph serves for every chunk."""
        height, width = mask.shape
        order = torch.arange(height, device=device)
        columns = torch.arange(width, device=device).repeat_interleave(height)
        real = send(mask, device).T.reshape(-1, 1)
        return cls(order.repeat(width), columns, [height] * width, order, real, (height, width))

    def spread(self, values: Tensor) -> Tensor:
        """Put each glimpse's values in its place in the mask, with zeros elsewhere."""
        if self.real is not None:
            values = values.where(self.real, 0)
        padded = values.new_zeros(*self.shape, values.shape[1])
        return padded.index_put((self.rows, self.columns), values)

    def latest(self) -> Tensor:
        """Return ``[B, columns + 1]``: which state each row has at the start and after each column.

        The states are numbered as a list of the rows' first ones, and then one for each glimpse.
        """
        height, device = len(self.order), self.order.device
        numbers = torch.arange(height + len(self.rows), device=device)[:, None]
        grid = self.spread(numbers[height:])[..., 0]
        return torch.cat([numbers[:height], grid], 1).cummax(1).values
