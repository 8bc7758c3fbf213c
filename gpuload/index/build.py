"""Indexing one file."""

import struct
from itertools import dropwhile
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange

from gpuload._common.errors import BadVideoError
from gpuload.index.bitstream import Entry, entry_of
from gpuload.index.container import check_frame_size, demux, open_video
from gpuload.index.mp4_tables import read_tables
from gpuload.index.proxies import read_tag
from gpuload.index.scan import scan_packets
from gpuload.index.stills import index_still
from gpuload.index.timeline import Clock, build_timeline
from gpuload.index.types import (
    MAX_FRAME_PIXELS,
    MISSING,
    SILENT,
    Orientation,
    PacketTable,
    StreamInfo,
    VideoIndex,
)
from gpuload.sources.files import SourceFile, open_source

_SAMPLED_KEYFRAMES = 4


def build_index(path: Path, max_frame_pixels: int = MAX_FRAME_PIXELS) -> VideoIndex:
    """Index a picture from its header, and a video from its MP4 tables or by a packet scan."""
    path = path.absolute()
    with open_source(path) as file:
        fingerprint = file.version().fingerprint
        if still := index_still(path, file, fingerprint):
            check_frame_size(still.stream.height, still.stream.width, max_frame_pixels)
            return still
        with open_video(path) as (container, stream):
            head, first = _decode_first_frame(container, stream, max_frame_pixels)
            info = _stream_info(stream, first)
            frame_s = 1 / _frame_rate(stream)
            clock = Clock(container.format.name, float(stream.time_base or 0), frame_s, first.pts)
            table = read_tables(file, stream, head) if clock.format.startswith("mov") else None
        direct = table is not None
        if table is None:
            with open_video(path) as (container, stream):
                table, entries = scan_packets(file, container, stream, info)
            direct = clock.format.startswith("mov") and _stored_as_they_are(info, table)
        else:
            entries = _sample_entries(file, info, table.before_damage())

    table = table.before_damage()
    if not table.keyframe.any():
        reason = table.damage.reason if table.damage else "has no keyframe"
        raise BadVideoError(f"{reason}. Replace or remove the file.")
    timeline = build_timeline(path, info, table, clock)
    keyframes = np.flatnonzero(table.keyframe)
    # Intra refresh flags pictures that are not whole. The first keyframe is the last resort.
    partial = [number for number, entry in entries.items() if entry is Entry.NONE]
    usable = ~np.isin(keyframes, partial) & (timeline.order[keyframes] != SILENT)
    usable[0] = True
    keyframes = keyframes[usable]
    earliest = np.minimum.reduceat(
        np.where(timeline.order == SILENT, len(timeline.order), timeline.order), keyframes
    )
    has_leading_pictures = bool((earliest < timeline.order[keyframes]).any())
    return VideoIndex(
        path=path,
        fingerprint=fingerprint,
        stream=info,
        positions=table.positions,
        sizes=table.sizes,
        direct=direct,
        has_silent_packets=bool((timeline.order[keyframes[0] :] == SILENT).any()),
        keyframes=keyframes,
        keyframe_timestamps=np.where(table.dts == MISSING, table.pts, table.dts)[keyframes],
        closed_gops=set(entries.values()) == {Entry.CLEAN} and not has_leading_pictures,
        damage=table.damage.reason if table.damage else None,
        **timeline._asdict(),
    )


def _frame_rate(stream: av.VideoStream) -> float:
    if stream.container.format.name == "mpeg" and stream.codec_context.framerate:
        return float(stream.codec_context.framerate)  # A guess would rest on a few timestamps.
    guessed = stream.guessed_rate
    if guessed and guessed < 1000:  # From useless timestamps, FFmpeg guesses the clock's own rate.
        return float(guessed)
    return float(stream.average_rate or 25)


def _stored_as_they_are(info: StreamInfo, table: PacketTable) -> bool:
    """Whether an MP4's packets are its samples, in the order of the file."""
    ends = table.positions + table.sizes
    in_order = table.positions[0] >= 0 and (table.positions[1:] >= ends[:-1]).all()
    return info.codec in ("h264", "hevc", "av1") and bool(in_order)


def _decode_first_frame(
    container: InputContainer, stream: av.VideoStream, max_frame_pixels: int
) -> "tuple[list[av.Packet[av.VideoStream]], av.VideoFrame]":
    """Return the packets that it took, and the frame: only that has the true size and rotation."""
    context = stream.codec_context
    check_frame_size(context.height, context.width, max_frame_pixels)
    context.thread_count = 1
    context.options = {}
    head = []
    frames: list[av.VideoFrame] = []
    for packet in dropwhile(lambda p: not p.is_keyframe, demux(container, stream)):
        head.append(packet)
        if frames := packet.decode():
            break
    frames = frames or context.decode(None)
    if not frames:
        raise BadVideoError("has no frame that can be decoded. Replace or remove the file.")
    check_frame_size(frames[0].height, frames[0].width, max_frame_pixels)
    return head, frames[0]


def _stream_info(stream: av.VideoStream, frame: av.VideoFrame) -> StreamInfo:
    context = stream.codec_context
    if frame.colorspace == 8 or frame.colorspace > 9:  # YCgCo, constant luminance, ICtCp and so on.
        raise BadVideoError(
            f"its colour matrix (number {frame.colorspace}) is not supported. "
            "Re-encode it as BT.709."
        )
    try:
        tag = context.codec_tag
    except UnicodeDecodeError:
        tag = ""
    return StreamInfo(
        codec=context.codec.canonical_name,
        decoder=context.codec.name,
        tag=tag,
        extradata=context.extradata or b"",
        width=frame.width,
        height=frame.height,
        pixel_format=frame.format.name,
        bits_per_coded_sample=context.bits_per_coded_sample,
        reorder_depth=context.reorder_depth,
        colorspace=frame.colorspace,
        full_range=frame.color_range == ColorRange.JPEG,
        transfer=frame.color_trc,
        interlaced=frame.interlaced_frame,
        orientation=_orientation(frame),
        proxy_fps=read_tag(stream.container.metadata.get("comment", "")),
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


def _sample_entries(file: SourceFile, info: StreamInfo, table: PacketTable) -> dict[int, Entry]:
    """Read a few keyframes spread over the file. Reading all would cost a seek for each."""
    keyframes = np.flatnonzero(table.keyframe)
    spread = np.linspace(0, len(keyframes) - 1, min(_SAMPLED_KEYFRAMES, len(keyframes)), dtype=int)
    return {
        number: entry_of(info, file.read_at(table.positions[number], table.sizes[number]))
        for number in keyframes[spread].tolist()
    }
