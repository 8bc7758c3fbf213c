"""Reading a padded batch through its mask. Nothing here makes the host wait for a GPU."""

import torch
from torch import Tensor

from gpuload._common import checks


def last_valid(x: Tensor, mask: Tensor) -> Tensor:
    """Return each row's last real frame, as ``[B, ...]``. A row that has none gives zero.

    Args:
        x: A padded batch, ``[B, T, ...]``.
        mask: Bool ``[B, T]``, True on real frames.
    """
    check_mask(mask, x)
    mask = send(mask, x.device)
    last = (mask * torch.arange(mask.shape[1], device=x.device)).amax(1)
    return zero_padding(x[torch.arange(len(x), device=x.device), last], mask.any(1))


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """Return each row's mean over its real frames, as ``[B, ...]``. A row with none gives zero.

    Integers and bools give float32.

    Args:
        x: A padded batch, ``[B, T, ...]``.
        mask: Bool ``[B, T]``, True on real frames.
    """
    check_mask(mask, x)
    mask = send(mask, x.device)
    totals = zero_padding(x, mask).sum(1, dtype=exact_dtype(x.dtype))
    means = totals / _align(mask.sum(1).clamp(min=1), totals)
    return means.to(x.dtype) if x.is_floating_point() else means


def masked_loss(losses: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of ``losses`` over all real frames, or zero if there are none.

    Every frame weighs the same. For every clip to weigh the same, use :func:`masked_mean`.

    Args:
        losses: The loss at each frame, ``[B, T, ...]``.
        mask: Bool ``[B, T]``, True on real frames.
    """
    if isinstance(mask, Tensor) and mask.shape[1:] == (0,):  # mask[:, 1:] is empty when T is 1.
        return losses.sum(dtype=exact_dtype(losses.dtype))
    check_mask(mask, losses, "losses", ', as from a loss with reduction="none"')
    mask = send(mask, losses.device)
    total = zero_padding(losses, mask).sum(dtype=exact_dtype(losses.dtype))
    return total / (mask.sum() * losses.shape[2:].numel()).clamp(min=1)


def key_padding_mask(mask: Tensor) -> Tensor:
    """Return ``mask`` as ``nn.Transformer`` and ``nn.MultiheadAttention`` want: True on padding.

    A row with no real frame keeps its first position, as attention over nothing gives NaN.
    """
    check_mask(mask)
    padding = ~mask
    padding[:, 0] &= mask.any(1)
    return padding


def check_mask(mask: Tensor, x: Tensor | None = None, name: str = "x", hint: str = "") -> None:
    kind = mask.dtype if isinstance(mask, Tensor) else type(mask)
    checks.require(kind == torch.bool, "mask's dtype", kind, "torch.bool, True on real frames")
    shape = list(mask.shape)
    checks.require(len(shape) == 2 and all(shape), "mask's shape", shape, "[B, T], and not empty")
    if x is not None:
        checks.require(isinstance(x, Tensor), name, type(x), "a tensor")
        refuse_channels_first(name, x, shape[1])
        expected = f"[{shape[0]}, {shape[1]}, ...] for this mask{hint}"
        checks.require(x.shape[:2] == mask.shape, f"{name}'s shape", list(x.shape), expected)


def refuse_channels_first(name: str, x: Tensor, length: int) -> None:
    """With 3 frames the two layouts have one shape, and cannot be told apart."""
    if x.ndim == 5 and x.shape[1] == 3 and x.shape[2] == length != 3:
        raise ValueError(
            f"{name} is {list(x.shape)}, which has its channels before its frames, but must be "
            "[B, T, 3, H, W]. Leave the loader's layout='BCTHW' out, or give "
            f"{name}.transpose(1, 2)."
        )


def zero_padding(x: Tensor, mask: Tensor) -> Tensor:
    """This is not a product, because a caller's padding may hold NaN."""
    return x.masked_fill(_align(~mask, x), 0)


def exact_dtype(dtype: torch.dtype) -> torch.dtype:
    """Return float32 or better, as half precision overflows in a sum and misses pixels."""
    return torch.promote_types(dtype, torch.float32)


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy without waiting for a GPU, where that is safe: a copy to the host must be waited for."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def _align(leading: Tensor, x: Tensor) -> Tensor:
    return leading.reshape(*leading.shape, *[1] * (x.ndim - leading.ndim))
