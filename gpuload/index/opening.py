"""What the first packets of a stream tell: where it can start, and what its pictures are like."""

import struct
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import av
from av.container import InputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from gpuload._common.errors import BadVideoError
from gpuload.index.bitstream import PARSED_CODECS, Entry, read_picture
from gpuload.index.container import check_frame_size, demux, side_data
from gpuload.index.mp4_tables import Demuxed
from gpuload.index.proxies import read_tag
from gpuload.index.trials import decode_alone
from gpuload.index.types import NumberedPacket, Orientation, StreamInfo


class Opening(NamedTuple):
    stream: StreamInfo
    head: list[Demuxed]
    """The packets that it took to get a picture."""
    start: int
    """The first packet from which the stream can be decoded."""
    start_is_flagged: bool
    first_pts: int | None
    """Of the first picture that the decoder gives."""


def read_opening(
    container: InputContainer, stream: av.VideoStream, max_frame_pixels: int
) -> Opening:
    """Decode the first frame, as only that has the true size and rotation."""
    context = stream.codec_context
    check_frame_size(context.height, context.width, max_frame_pixels)
    context.thread_count = 1
    context.options = {}
    stated = _as_stated(stream)
    head: list[Demuxed] = []
    frames: list[av.VideoFrame] = []
    start, start_is_flagged = None, False
    for number, packet in enumerate(demux(container, stream)):
        palette = side_data(packet).get("palette")
        head.append(Demuxed(packet.pos, packet.size, packet.pts))
        if palette and not number:
            stated = replace(stated, palette=palette)
        if start is None and _can_start(stated, number, packet):
            start, start_is_flagged = number, packet.is_keyframe
        if start is not None and (frames := packet.decode()):
            break
    frames = frames or context.decode(None)
    if start is None or not frames:
        raise BadVideoError("has no frame that can be decoded. Replace or remove the file.")
    check_frame_size(frames[0].height, frames[0].width, max_frame_pixels)
    info = _as_decoded(replace(_as_stated(stream), palette=stated.palette), frames[0])
    return Opening(info, head, start, start_is_flagged, frames[0].pts)


def _can_start(stream: StreamInfo, number: int, packet: "av.Packet[av.VideoStream]") -> bool:
    """A container may leave out a keyframe's flag, or flag a packet that holds only headers."""
    if stream.codec in PARSED_CODECS:
        with suppress(BadVideoError):
            picture = read_picture(stream, memoryview(packet))
            is_entry = picture.entry >= (Entry.OPEN if number else Entry.INTRA)
            return is_entry or (packet.is_keyframe and picture.is_shown)
    elif not number and not packet.is_keyframe:
        frame = decode_alone(stream, NumberedPacket(0, bytes(packet), is_keyframe=False))
        return frame is not None and frame.pict_type == PictureType.I
    return packet.is_keyframe


def _as_stated(stream: av.VideoStream) -> StreamInfo:
    context = stream.codec_context
    try:
        tag = context.codec_tag
    except UnicodeDecodeError:
        tag = ""
    return StreamInfo(
        codec=context.codec.canonical_name,
        decoder=context.codec.name,
        tag=tag,
        extradata=context.extradata or b"",
        width=context.width,
        height=context.height,
        pixel_format=context.pix_fmt or "yuv420p",
        bits_per_coded_sample=context.bits_per_coded_sample,
        reorder_depth=context.reorder_depth,
        colorspace=context.colorspace,
        full_range=False,
        transfer=context.color_trc,
        interlaced=False,
        orientation=Orientation(),
        proxy_fps=read_tag(stream.container.metadata.get("comment", "")),
    )


def _as_decoded(stated: StreamInfo, frame: av.VideoFrame) -> StreamInfo:
    if frame.colorspace == 8 or frame.colorspace > 9:  # YCgCo, constant luminance, ICtCp and so on.
        raise BadVideoError(
            f"its colour matrix (number {frame.colorspace}) is not supported. "
            "Re-encode it as BT.709."
        )
    return replace(
        stated,
        width=frame.width,
        height=frame.height,
        pixel_format=frame.format.name,
        colorspace=frame.colorspace,
        full_range=frame.color_range == ColorRange.JPEG,
        transfer=frame.color_trc,
        interlaced=frame.interlaced_frame,
        orientation=_orientation(frame),
    )


def _orientation(frame: av.VideoFrame) -> Orientation:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    # A stored point (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    if max(abs(b), abs(c)) * 100 <= abs(a):
        return Orientation(flip_y=d < 0, flip_x=a < 0)
    if max(abs(a), abs(d)) * 100 <= abs(b):
        return Orientation(transpose=True, flip_y=b < 0, flip_x=c < 0)
    raise BadVideoError(f"is shown rotated by {frame.rotation} degrees. Re-encode it upright.")
