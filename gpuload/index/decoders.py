"""Software decoders that are given packets: FFmpeg's for video, and our own for pictures.

Indexing needs them as well as decoding, as only a decoder can tell the order of some files' frames.
"""

from contextlib import suppress
from typing import cast

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.video.reformatter import ColorRange

from gpuload.index.picture_decoder import PictureDecoder
from gpuload.index.types import StreamInfo

_MARK_NO_DAMAGE = ("hevc", "mjpeg")
"""These decoders never flag a frame as damaged, so they are told to fail instead."""


def new_decoder(stream: StreamInfo) -> av.VideoCodecContext:
    """Make a single-threaded decoder that is tied to no container."""
    if stream.still or stream.numbered:
        return cast(av.VideoCodecContext, PictureDecoder(stream))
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
