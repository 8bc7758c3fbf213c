"""Software decoders that are given packets: FFmpeg's for video, and Pillow for still pictures.

Indexing needs them as well as decoding, as only a decoder can tell the order of some files' frames.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, cast

import av
import numpy as np
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.video.reformatter import ColorRange
from PIL import ExifTags, Image, UnidentifiedImageError

from gpuload._common.errors import BadVideoError
from gpuload.index.types import StreamInfo

PILLOW_ERRORS = (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error)

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")


_MARK_NO_DAMAGE = ("hevc", "mjpeg")
"""These decoders never flag a frame as damaged, so they are told to fail instead."""


def new_decoder(stream: StreamInfo) -> av.VideoCodecContext:
    """Make a single-threaded decoder that is tied to no container."""
    if stream.still or stream.numbered:
        return cast(av.VideoCodecContext, _StillDecoder())
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(stream.decoder, "r"))
    decoder.thread_count = 1
    decoder.extradata = stream.extradata or None
    decoder.width, decoder.height = stream.width, stream.height
    decoder.pix_fmt = stream.pixel_format
    decoder.bits_per_coded_sample = stream.bits_per_coded_sample
    decoder.reorder_depth = stream.reorder_depth
    decoder.colorspace = stream.colorspace
    decoder.color_range = ColorRange.JPEG if stream.full_range else ColorRange.MPEG
    if stream.codec in _MARK_NO_DAMAGE:
        decoder.options = {"err_detect": "explode"}
    with suppress(ValueError):  # Not every container has a four-letter tag.
        decoder.codec_tag = stream.tag
    return decoder


def numbered_packet(
    stream: StreamInfo, number: int, data: bytes | memoryview, is_keyframe: bool
) -> "av.Packet[av.VideoStream]":
    """Make a packet whose picture will leave the decoder with ``pts == number``."""
    # Made from a size, it has the padding that FFmpeg requires.
    packet = cast("av.Packet[av.VideoStream]", av.Packet(len(data)))
    packet.update(cast(bytes, data))
    packet.pts = number
    packet.is_keyframe = is_keyframe  # Some decoders, such as PNG's, have only this to go by.
    if is_keyframe and stream.palette:
        kind = packet_sidedata_type_from_literal("palette")
        palette = PacketSideData(kind, len(stream.palette))  # type: ignore[call-arg]
        palette.update(stream.palette)
        packet.set_sidedata(palette)
    return packet


class _StillDecoder:
    """Pillow, which knows pictures' many variants, as a PyAV decoder. A packet is a whole file."""

    def decode(self, packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        if packet is None:
            return []
        with open_picture(io.BytesIO(bytes(packet))) as image:
            image.load()
            if image.mode.startswith("I"):  # Pillow would clip these, not scale them.
                (bits,) = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (16,))
                image = Image.fromarray((np.asarray(image) >> bits - 8).astype(np.uint8))
            image.info.pop("transparency", None)
            pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts = packet.pts
        return [frame]

    def flush_buffers(self) -> None:
        """It holds no picture back, so there is nothing to flush."""


@contextmanager
def open_picture(file: BinaryIO) -> Iterator[Image.Image]:
    try:
        yield Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise BadVideoError(f"{error} Raise PIL.Image.MAX_IMAGE_PIXELS to read it.") from error
    except PILLOW_ERRORS as error:
        if getattr(error, "errno", None):  # The disk or the machine is at fault, not the picture.
            raise
        cause = "" if isinstance(error, UnidentifiedImageError) else f" (Pillow: {error})"
        raise BadVideoError(
            f"the picture is truncated, damaged or of a rare kind{cause}. "
            "Replace or remove the file."
        ) from error
