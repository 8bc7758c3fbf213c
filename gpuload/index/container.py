"""Opening a video's container with FFmpeg."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from gpuload._common.errors import BadVideoError
from gpuload.index.types import MAX_FRAME_PIXELS
from gpuload.sources.files import open_source

_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")
"""FFmpeg draws these as a terminal would, and takes any file for one if its suffix fits."""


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
        open_source(path) as file,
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
