"""Indexing one file."""

import struct
from itertools import dropwhile
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange

from gpuload.errors import BadVideoError
from gpuload.index.bitstream import Entry, read_picture
from gpuload.index.container import fingerprint, open_file, open_video, video_packets
from gpuload.index.mp4_tables import read_tables
from gpuload.index.scan import scan_packets
from gpuload.index.timeline import Clock, build_timeline
from gpuload.index.types import MISSING, SILENT, Orientation, PacketTable, StreamInfo, VideoIndex

_SAMPLED_KEYFRAMES = 4


def build_index(path: Path) -> VideoIndex:
    """Index a file from its MP4 tables where they will do, and else by one packet scan."""
    path = path.absolute()
    with open_file(path) as file, open_video(path) as (container, stream):
        identity = fingerprint(file)
        head, first = _decode_first_frame(container, stream)
        info = _stream_info(stream, first)
        rate = stream.guessed_rate or stream.average_rate or 25
        clock = Clock(
            container.format.name, float(stream.time_base or 0), 1 / float(rate), first.pts
        )
        table = read_tables(file, stream, head) if clock.format.startswith("mov") else None
        direct = table is not None
        if table is None:
            table, entries = scan_packets(path, info)
        else:
            entries = _sample_entries(file, info, table)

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
        fingerprint=identity,
        stream=info,
        positions=table.positions,
        sizes=table.sizes,
        direct=direct,
        has_silent_packets=bool((timeline.order[keyframes[0] :] == SILENT).any()),
        keyframes=keyframes,
        keyframe_timestamps=np.where(table.dts == MISSING, table.pts, table.dts)[keyframes],
        closed_gops=set(entries.values()) == {Entry.CLEAN} and not has_leading_pictures,
        **timeline._asdict(),
    )


def _decode_first_frame(
    container: InputContainer, stream: av.VideoStream
) -> "tuple[list[av.Packet[av.VideoStream]], av.VideoFrame]":
    """Return the packets that it took, and the frame: only that has the true size and rotation."""
    stream.codec_context.thread_count = 1
    head = []
    frames: list[av.VideoFrame] = []
    for packet in dropwhile(lambda p: not p.is_keyframe, video_packets(container, stream)):
        head.append(packet)
        if frames := packet.decode():
            break
    frames = frames or stream.codec_context.decode(None)
    if not frames:
        raise BadVideoError("has no frame that can be decoded. Replace or remove the file.")
    return head, frames[0]


def _stream_info(stream: av.VideoStream, frame: av.VideoFrame) -> StreamInfo:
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
        width=frame.width,
        height=frame.height,
        pixel_format=frame.format.name,
        bits_per_coded_sample=context.bits_per_coded_sample,
        reorder_depth=context.reorder_depth,
        colorspace=frame.colorspace,
        full_range=frame.color_range == ColorRange.JPEG,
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


def _sample_entries(file: BinaryIO, info: StreamInfo, table: PacketTable) -> dict[int, Entry]:
    """Read a few keyframes spread over the file. Reading all would cost a seek for each."""
    keyframes = np.flatnonzero(table.keyframe & (table.positions + table.sizes <= file.seek(0, 2)))
    if not len(keyframes):
        raise BadVideoError("has no whole keyframe. Replace or remove the file.")
    entries = {}
    for number in np.unique(
        keyframes[np.linspace(0, len(keyframes) - 1, _SAMPLED_KEYFRAMES, dtype=int)]
    ):
        file.seek(table.positions[number])
        try:
            entries[int(number)] = read_picture(
                info, memoryview(file.read(table.sizes[number]))
            ).entry
        except BadVideoError:
            continue  # Reported for the clips that need this packet.
    return entries
