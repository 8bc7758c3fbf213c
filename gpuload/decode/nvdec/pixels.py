"""From a decoder's pictures to cropped, scaled RGB, on the device that holds them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gpuload.decode.converting import planes_to_rgb
from gpuload.decode.regions import region_of
from gpuload.index.types import StreamInfo
from gpuload.plan.geometry import StoredCrop


def crop_to_rgb(pictures: Sequence[Tensor], stream: StreamInfo, crop: StoredCrop) -> Tensor:
    """Return uint8 ``[frames, 3, H, W]``, flipped."""
    y, x = region_of(crop.y, stream.height, 2), region_of(crop.x, stream.width, 2)
    sample_bytes = pictures[0].shape[1] // stream.width
    columns = slice(x.start * sample_bytes, (x.start + x.length) * sample_bytes)

    def samples(first_row: int, rows: int) -> Tensor:
        stack = torch.stack([own[first_row : first_row + rows, columns] for own in pictures])
        return stack if sample_bytes == 1 else stack.view(torch.uint16)

    luma = samples(y.start, y.length)[:, None]
    interleaved = samples(stream.height + y.start // 2, y.length // 2)
    chroma = interleaved.unflatten(2, (-1, 2)).permute(0, 3, 1, 2)
    pixels = planes_to_rgb(luma, chroma, y.crop, x.crop, stream.colorspace, stream.full_range)
    return pixels.flip(crop.flipped_axes) if crop.flipped_axes else pixels
