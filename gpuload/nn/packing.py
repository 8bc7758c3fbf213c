"""Packed sequences: real frames in time order, and at each time the longest clip first."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from gpuload._common import checks
from gpuload.nn.masks import check_mask, send, zero_padding
from gpuload.nn.small_batches import call_on_frames


class Layout(NamedTuple):
    """The frames are packed in groups. Group ``k`` has the ``k``-th real frame of every row.

    ``rows`` and ``times`` give each packed frame's place in the batch, ``counts`` the size of each
    group, on the CPU, and ``order`` all the rows, longest first.
    """

    rows: Tensor
    times: Tensor
    counts: Tensor
    order: Tensor


def lay_out(mask: Tensor, device: torch.device) -> Layout:
    """This reads the mask, so the host waits if that is on a GPU."""
    mask = mask.cpu()
    lengths, order = mask.sum(1).sort(descending=True, stable=True)
    running = torch.arange(int(lengths[0]), device="cpu")[:, None] < lengths
    groups, places = running.nonzero().unbind(1)
    rows = order[places]
    times = (~mask).argsort(dim=1, stable=True)[rows, groups]
    return Layout(send(rows, device), send(times, device), running.sum(1), send(order, device))


def pack(x: Tensor, mask: Tensor) -> PackedSequence:
    """Pack ``[B, T, ...]`` for ``nn.LSTM`` or ``nn.GRU``, whose results keep the batch's order.

    Torch cannot pack an empty row, so a row with no real frame gets one frame of zeros.

    Args:
        x: A padded batch, ``[B, T, ...]``.
        mask: Bool ``[B, T]``, True on real frames.
    """
    check_mask(mask, x)
    real = mask.cpu()
    late = (real[:, 1:] & ~real[:, :-1]).nonzero()
    if len(late):
        raise ValueError(
            f"pack() needs each row's real frames first, but row {int(late[0, 0])} of mask has one "
            "after padding. Check that mask is True on real frames, or use scan(), which takes any."
        )
    kept = real.clone()
    kept[:, 0] = True
    rows, times, counts, order = lay_out(kept, x.device)
    frames = x[rows, times]
    if not real[:, 0].all():
        frames = zero_padding(frames, send(real, x.device)[rows, times])
    return PackedSequence(frames, counts, order)


def map_packed(module: Callable[[Tensor], Tensor], packed: PackedSequence) -> PackedSequence:
    """Run ``module``, such as a ``Linear`` or a CNN, on the frames of ``packed``, and pack its
    results.
    """
    checks.require(isinstance(packed, PackedSequence), "packed", type(packed), "a PackedSequence")
    data = call_on_frames(module, packed.data)
    checks.require(isinstance(data, Tensor), "module's result", type(data), "a tensor")
    return packed._replace(data=data)
