"""Opening a video's container with FFmpeg."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import av
from av.container import Container, InputContainer
from av.stream import Disposition

from gpuload._common.errors import BadVideoError
from gpuload.index.mp4_tables import expect_tables
from gpuload.index.other_kinds import known_kind, why_unopened
from gpuload.index.types import MAX_FRAME_PIXELS
from gpuload.sources.files import SourceFile, open_buffered
from gpuload.sources.locations import Location
from gpuload.sources.remote.buffered import BufferedFile
from gpuload.sources.versions import Fingerprint

_ENCRYPTED = "is encrypted, as for copy protection. Use a copy that is not."

_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")
"""FFmpeg draws these as a terminal would, and takes any file for one if its suffix fits."""

_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
)
"""PyAV 18 refuses a file whose tags are not UTF-8, unless told. PyAV 19 has no such option."""


def check_frame_size(height: int, width: int, max_frame_pixels: int) -> None:
    if height * width > max_frame_pixels:
        raise BadVideoError(
            f"a frame of {width} x {height} has more than max_frame_pixels={max_frame_pixels:,}. "
            "Use smaller frames, or raise max_frame_pixels."
        )


@contextmanager
def open_video(
    path: Location, fingerprint: Fingerprint | None = None, *, beside: SourceFile | None = None
) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Open the video stream that a player would show.

    If the file is open already, give it as ``beside``: what it has fetched is not fetched again.
    """
    is_shared = isinstance(beside, BufferedFile)
    file = beside.borrowed() if beside and is_shared else open_buffered(path, fingerprint)
    with file, _open_container(file) as container:
        if container.format.name in _TEXT_FORMATS:
            raise BadVideoError("is not a video. Remove it from the clips.")
        # FFmpeg finds the JPEGs in a PDF or a zip, and takes them for a stream.
        if container.format.name == "mjpeg" and (kind := known_kind(file)):
            raise BadVideoError(kind)
        if not (streams := _videos(container)):
            sound = "sound but " if container.streams.audio else ""
            raise BadVideoError(f"has {sound}no video stream. Remove it from the clips.")
        stream = _shown_by_a_player(streams)
        if "enc_key_id" in stream.metadata:
            raise BadVideoError(_ENCRYPTED)
        if stream.codec_context is None:
            is_picture = container.format.name.endswith("_pipe")
            advice = "Save it as a JPEG or PNG." if is_picture else "Re-encode it as H.264."
            raise BadVideoError(f"PyAV has no decoder for its codec. {advice}")
        if _is_tiled_picture(streams):
            raise BadVideoError(
                "is a HEIF or AVIF picture made of tiles, which gpuload does not join. "
                "Save it as a JPEG or PNG."
            )
        yield container, stream


def _open_container(file: SourceFile) -> InputContainer:
    try:
        container: InputContainer = av.open(
            expect_tables(file),
            "r",
            # FFmpeg gets a file object and no protocols, so no name or playlist leads elsewhere.
            container_options={"protocol_whitelist": "none"},
            # Opening decodes a trial frame. This keeps it from allocating for a huge one.
            options={"max_pixels": str(MAX_FRAME_PIXELS)},
            **_ANY_METADATA,
        )
    except av.FFmpegError as error:
        if not isinstance(error, MemoryError) and (reason := why_unopened(file)):
            raise BadVideoError(reason) from error
        raise
    return container


def _is_tiled_picture(streams: list[av.VideoStream]) -> bool:
    """Each tile is a stream, and none is the default, as the main picture is all of them."""
    has_tiles = any(s.frames == 1 and s.disposition & Disposition.dependent for s in streams)
    return has_tiles and not any(s.disposition & Disposition.default for s in streams)


def _shown_by_a_player(streams: list[av.VideoStream]) -> av.VideoStream:
    """A lone picture, a track that is switched off or a far smaller one is only a preview."""

    def pixels(stream: av.VideoStream) -> int:
        return (
            stream.codec_context.width * stream.codec_context.height if stream.codec_context else 0
        )

    def is_preview(stream: av.VideoStream) -> tuple[bool, bool, bool]:
        is_small = 4 * pixels(stream) <= max(map(pixels, streams))
        return stream.frames == 1, not stream.disposition & Disposition.default, is_small

    return min(streams, key=is_preview)  # Of equals, it takes the first.


def demux(
    container: InputContainer, stream: av.VideoStream
) -> "Iterator[av.Packet[av.VideoStream]]":
    """Yield the stream's packets, without the empty ones that only flush a decoder."""
    with suppress(IndexError):  # PyAV raises it after the last packet if a stream began late.
        yield from (packet for packet in container.demux(stream) if packet.size)


def side_data(packet: "av.Packet[av.VideoStream]") -> dict[str, bytes]:
    """Return what the container puts beside a packet, or raise if the packet is encrypted."""
    found: dict[str, bytes] = {own.data_type: bytes(own) for own in packet.iter_sidedata()}
    if "encryption_info" in found:  # A decoder would turn it into noise, and might not fail.
        raise BadVideoError(_ENCRYPTED)
    return found


def is_first_video(stream: av.VideoStream) -> bool:
    return stream.index == _videos(stream.container)[0].index


def _videos(container: Container) -> list[av.VideoStream]:
    return [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
