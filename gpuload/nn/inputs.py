"""Checking what the model and its sensor are given."""

import torch
from torch import Tensor

from gpuload._common import checks
from gpuload.nn.masks import check_mask, refuse_channels_first, send


def check_video(video: Tensor, mask: Tensor) -> None:
    check_mask(mask)
    refuse_channels_first("video", video, mask.shape[1])
    valid = video.ndim == 5 and video.shape[2] == 3 and video.numel() > 0
    checks.require(valid, "video's shape", list(video.shape), "[B, T, 3, H, W], and not empty")
    check_pixels("video's dtype", video)
    check_shape("mask", mask, list(video.shape[:2]))


def check_pixels(subject: str, pixels: Tensor) -> None:
    valid = pixels.dtype == torch.uint8 or pixels.is_floating_point()
    checks.require(valid, subject, pixels.dtype, "torch.uint8 or a float")


def check_shape(name: str, tensor: Tensor | None, shape: list[int], of: str = "this video") -> None:
    """``None`` passes, as an argument that was left out."""
    if tensor is not None:
        checks.require(isinstance(tensor, Tensor), name, type(tensor), "a tensor")
        found = list(tensor.shape)
        checks.require(found == shape, f"{name}'s shape", found, f"{shape} for {of}")


def check_first(first: Tensor | None, rows: int) -> None:
    check_shape("first", first, [rows], "this mask")
    if first is not None:
        expected = "torch.bool, True on the rows that start afresh"
        checks.require(first.dtype == torch.bool, "first's dtype", first.dtype, expected)


def read_sizes(sizes: Tensor | None, pixels: Tensor) -> Tensor:
    """Return each row's real height and width, on the device of ``pixels``."""
    whole = torch.tensor(pixels.shape[-2:], device="cpu")
    if sizes is None:
        sizes = whole.repeat(len(pixels), 1)
    elif not torch.compiler.is_compiling():  # A graph cannot stop to read values.
        sizes = sizes.cpu()
        expected = f"(height, width) pairs within the video's {whole.tolist()}"
        checks.require(bool(((sizes >= 0) & (sizes <= whole)).all()), "sizes", sizes, expected)
    return send(sizes, pixels.device)
