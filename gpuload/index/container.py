"""Opening files, containers and decoders."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import ColorRange

from gpuload._common.errors import BadVideoError
from gpuload.index.pictures import StillDecoder
from gpuload.index.types import StreamInfo

CHANGED = "the file changed after it was indexed. Make a new loader."

MAX_FRAME_PIXELS = 8192 * 8192

_MARK_NO_DAMAGE = ("hevc", "mjpeg")
"""These decoders never flag a frame as damaged, so they are told to fail instead."""

_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")
"""FFmpeg draws these as a terminal would, and takes any file for one if its suffix fits."""


def open_file(path: Path) -> BinaryIO:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise BadVideoError("is a directory. Read a folder with ClipSet.from_folder().")
    if not stat.S_ISREG(status.st_mode):  # Opening a pipe would hang.
        raise BadVideoError("is not a regular file. Save the video to disk first.")
    if not status.st_size:
        raise BadVideoError("the file is empty. Replace or remove it.")
    return path.open("rb", buffering=0)


def read_at(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def fingerprint(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def check_frame_size(height: int, width: int, max_frame_pixels: int) -> None:
    if height * width > max_frame_pixels:
        raise BadVideoError(
            f"a frame of {width} x {height} has more than max_frame_pixels={max_frame_pixels:,}. "
            "Use smaller frames, or raise max_frame_pixels."
        )


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Open the first video stream that is not cover art."""
    # FFmpeg gets a file object and no protocols, so no name or playlist can point it elsewhere.
    options = {"protocol_whitelist": "none"}
    with (
        open_file(path) as file,
        av.open(
            file,
            "r",
            container_options=options,
            # Opening decodes a trial frame. This keeps it from allocating for a huge one.
            options={"max_pixels": str(MAX_FRAME_PIXELS)},
            metadata_errors="ignore",
        ) as container,
    ):
        if container.format.name in _TEXT_FORMATS:
            raise BadVideoError("is not a video. Remove it from the clips.")
        streams = [
            s for s in container.streams.video if not s.disposition & Disposition.attached_pic
        ]
        if not streams:
            raise BadVideoError("has no video stream. Remove it from the clips.")
        if streams[0].codec_context is None:
            raise BadVideoError("PyAV has no decoder for its codec. Re-encode it as H.264.")
        yield container, streams[0]


def demux(
    container: InputContainer, stream: av.VideoStream
) -> "Iterator[av.Packet[av.VideoStream]]":
    """Yield the stream's packets, without the empty ones that only flush a decoder."""
    with suppress(IndexError):  # PyAV raises it after the last packet if a stream began late.
        yield from (packet for packet in container.demux(stream) if packet.size)


def new_decoder(stream: StreamInfo) -> av.VideoCodecContext:
    """Make a single-threaded decoder that is tied to no container."""
    if stream.still:
        return cast(av.VideoCodecContext, StillDecoder())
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
    data: bytes | memoryview, number: int, *, keyframe: bool
) -> "av.Packet[av.VideoStream]":
    """Make a packet whose picture will leave the decoder with ``pts == number``."""
    # Made from a size, it has the padding that FFmpeg requires.
    packet = cast("av.Packet[av.VideoStream]", av.Packet(len(data)))
    packet.update(cast(bytes, data))
    packet.pts = number
    packet.is_keyframe = keyframe  # Some decoders, such as PNG's, have only this to go by.
    return packet
