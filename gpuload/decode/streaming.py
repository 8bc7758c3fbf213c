"""Sharing out frames that were scaled on a device."""

from collections.abc import Iterator

import torch

from gpuload._common.streams import mark, on_stream
from gpuload.decode.base import StreamedFrames
from gpuload.decode.scaling_once import ScaledTogether


def streamed_shares(
    group: ScaledTogether, first: int, pixels: torch.Tensor, stream: torch.cuda.Stream | None
) -> Iterator[StreamedFrames]:
    """Cut each part's frames out of the whole's, from number ``first`` on, on this stream."""
    if group.is_lone:
        yield StreamedFrames(group.whole, first, pixels, mark(stream))
        return
    for part, start, pictures, rows, columns in group.shares(first, len(pixels)):
        own = pixels[:, :, rows, columns]
        with on_stream(stream):
            # A list as an index would be sent to the device, and the host would wait for that.
            if isinstance(pictures, slice):
                own = own[pictures]
            else:
                own = torch.stack([own[n] for n in pictures])
            axes = [n for n in part.crop.flipped_axes if n not in group.whole.crop.flipped_axes]
            own = own.flip(axes) if axes else own
        yield StreamedFrames(part, start, own, mark(stream))
