"""The pictures that neither GPU backend would give as the CPU does."""

import re

from gpuload.index.sequence import sequence_header
from gpuload.index.types import StreamInfo
from gpuload.index.units import NAL_CODECS

_MPEG2_EXTENSION = re.compile(rb"\0\0\x01\xb5[\x10-\x1f](.)", re.DOTALL)
_MPEG2_PROGRESSIVE = 0x08


def picture_refusal(stream: StreamInfo) -> str | None:
    """Their libraries deinterlace whatever may be interlaced, and crop only from the corner."""
    progressive = not stream.interlaced
    if stream.codec in NAL_CODECS:
        if (header := sequence_header(stream)) is None:
            return "its container does not hold one sequence header"
        if not header.starts_at_corner:
            return "its header crops the top or the left"
        progressive &= header.progressive
    if stream.codec == "mpeg2video":
        extension = _MPEG2_EXTENSION.search(stream.extradata)
        progressive &= bool(extension and extension[1][0] & _MPEG2_PROGRESSIVE)
    if not progressive:
        return "it is interlaced"
    return "its width or height is odd" if stream.width % 2 or stream.height % 2 else None
