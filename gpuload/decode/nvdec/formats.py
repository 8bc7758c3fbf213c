"""Which files NVDEC takes, and which of them can share a decoder."""

import re
from typing import NamedTuple

from gpuload.decode.nvdec.card import CODECS
from gpuload.decode.pictures import picture_refusal
from gpuload.index.sequence import sequence_header
from gpuload.index.summary import Traits
from gpuload.index.types import StreamInfo

_BITS = {"yuv420p": 8, "yuv420p10le": 10}
_KEPT_PICTURES = {"mpeg2video": 3, "mpeg4": 3, "vp9": 9, "av1": 18}
"""AV1 keeps each picture a second time if it has film grain."""

_PACKED_B_PICTURES = re.compile(rb"DivX\d+(?:Build|b)\d+p")


class Format(NamedTuple):
    """A decoder only ever gets streams of one format.

    Given another size, it would scale the pictures to the old one without a word. Given a stream
    that keeps more pictures, it would not make room for them.
    """

    codec: str
    bits: int
    height: int
    width: int
    kept_pictures: int
    settings: object
    """All else that the driver may size its buffers by."""

    @classmethod
    def of(cls, stream: StreamInfo) -> "Format":
        settings: object
        if stream.codec in _KEPT_PICTURES:
            kept, settings = _KEPT_PICTURES[stream.codec], stream.extradata
        else:
            header = sequence_header(stream)
            assert header is not None, "A file with no header is refused."
            kept, settings = header.kept_pictures, (header, stream.reorder_depth)
        bits = _BITS[stream.plain_pixel_format]
        return cls(stream.codec, bits, stream.height, stream.width, kept, settings)

    @property
    def sample_bytes(self) -> int:
        return 1 if self.bits == 8 else 2


def refusal(traits: Traits) -> str | None:
    """Say why no GPU should be given this file."""
    stream = traits.stream
    if stream.codec not in CODECS:
        return f"the codec is {stream.codec}"
    if stream.codec == "mpeg2video":
        return "it is MPEG-2, of which a real GPU has given wrong pictures"
    if stream.plain_pixel_format not in _BITS:
        return f"the pixel format is {stream.pixel_format}"
    if (stream.codec, _BITS[stream.plain_pixel_format]) == ("vp9", 10):
        return "it is 10-bit VP9, of which PyAV cannot make a clip for a trial"
    if traits.has_silent_packets:
        return "it has packets that show no frame"
    if stream.codec == "mpeg4" and _PACKED_B_PICTURES.search(stream.extradata):
        return "it has packed B pictures"
    return picture_refusal(stream)
