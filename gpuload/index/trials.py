"""Finding out by decoding what neither the container nor the packets' headers can be trusted on."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import av
import numpy as np
from av.video.frame import PictureType

from gpuload._common.errors import BadVideoError
from gpuload.index.decoders import new_decoder, numbered_packet
from gpuload.index.types import NumberedPacket, StreamInfo

_PREDICTED = (PictureType.P, PictureType.B, PictureType.S)


def is_intra_only(stream: StreamInfo) -> bool:
    """Whether the codec has no picture that refers to another."""
    return av.Codec(stream.decoder, "r").intra_only


def decoded_order(
    stream: StreamInfo, packets: Iterable[NumberedPacket]
) -> Iterator[tuple[int, int | None]]:
    """Yield each picture's packet, and the packet that brought it out, or ``None`` at the end."""
    decoder = new_decoder(stream)
    decoder.options = {"skip_loop_filter": "all"}  # Only the order matters here, not damage.
    for packet in packets:
        for frame in decoder.decode(numbered_packet(stream, *packet)):
            yield _number_of(frame), packet.number
    for frame in decoder.decode(None):
        yield _number_of(frame), None


def true_keyframes(stream: StreamInfo, packets: Iterable[NumberedPacket]) -> list[int]:
    """Return those of the flagged packets that give the same picture without the ones before."""
    decoder = new_decoder(stream)
    waiting: dict[int, NumberedPacket] = {}
    found = []

    def check(frames: list[av.VideoFrame]) -> None:
        for frame in frames:
            packet = waiting.pop(_number_of(frame), None)
            if packet and frame.pict_type not in _PREDICTED:
                alone = decode_alone(stream, packet)
                if alone and np.array_equal(_pixels(alone), _pixels(frame)):
                    found.append(packet.number)

    for packet in packets:
        if packet.is_keyframe:
            waiting[packet.number] = packet
        with suppress(av.InvalidDataError):
            check(decoder.decode(numbered_packet(stream, *packet)))
    check(decoder.decode(None))
    return found


def decode_alone(stream: StreamInfo, packet: NumberedPacket) -> av.VideoFrame | None:
    """Return the picture that a new decoder makes of one packet, if it finds no fault in it."""
    decoder = new_decoder(stream)
    try:
        frames = decoder.decode(numbered_packet(stream, *packet)) + decoder.decode(None)
    except MemoryError:
        raise
    except av.FFmpegError:
        return None
    return frames[0] if frames and not frames[0].is_corrupt else None


def _pixels(frame: av.VideoFrame) -> np.ndarray:
    return frame.to_ndarray(format="rgb24")


def _number_of(frame: av.VideoFrame) -> int:
    if frame.pts is None:
        raise BadVideoError("its pictures cannot be matched to packets. Re-encode it as H.264.")
    return frame.pts
