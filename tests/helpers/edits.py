"""What people do to video files. None of it decodes or encodes a picture."""

from fractions import Fraction

import av
from av.bitstream import BitStreamFilterContext


class Pipe:
    """A muxer cannot go back in this, and so writes no index and no sizes."""

    def __init__(self, name):
        self.name, self.data = name, bytearray()
        self.write = self.data.extend


def copy(source, target, *, first_keyframe=0, bitstream_filter=None, to_pipe=False, **opening):
    """Copy the packets from one of the keyframes on, as `ffmpeg -ss ... -c copy` does."""
    sink = Pipe(target.name) if to_pipe else str(target)
    muxer = {"movflags": "frag_keyframe+delay_moov"} if to_pipe and target.suffix == ".mp4" else {}
    with (
        av.open(str(source), **opening) as container,
        av.open(sink, "w", container_options=muxer) as output,
    ):
        original = container.streams.video[0]
        stream = output.add_stream_from_template(original)
        if target.suffix == ".avi":
            stream.time_base = 1 / Fraction(original.guessed_rate)
        # A filter may change the headers, but would also copy a tag that not every muxer takes.
        rewriter = BitStreamFilterContext(
            bitstream_filter or "null", original, stream if bitstream_filter else None
        )
        packets = [packet for packet in container.demux(original) if packet.size]
        keyframes = [number for number, packet in enumerate(packets) if packet.is_keyframe]
        packets = packets[keyframes[min(first_keyframe, len(keyframes) - 1)] :]
        for packet in packets:
            for rewritten in rewriter.filter(packet):
                rewritten.stream = stream
                output.mux(rewritten)
    if to_pipe:
        target.write_bytes(sink.data)
    return target


def concatenate(target, *parts):
    """Join files as `ffmpeg -f concat -c copy` does."""
    listing = target.with_suffix(".txt")
    listing.write_text("".join(f"file '{part}'\n" for part in parts))
    return copy(listing, target, format="concat", container_options={"safe": "0"})


def without_recovery_points(source, target):
    """Leave the open GOPs of H.264 with plain I pictures as their keyframes."""
    return copy(source, target, bitstream_filter="filter_units=remove_types=6")


def without_box(path, name):
    """Make an MP4's box one that readers pass over."""
    before, found, after = path.read_bytes().rpartition(name)
    assert found
    path.write_bytes(before + b"free" + after)
    return path
