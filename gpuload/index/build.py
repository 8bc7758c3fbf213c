"""Indexing one file. What its container claims is checked against its packets."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import av
import numpy as np

from gpuload.index.bitstream import Entry, join_to_pictures
from gpuload.index.container import check_frame_size, demux, is_first_video, open_video
from gpuload.index.format_1 import was_misread
from gpuload.index.keyframes import choose_keyframes
from gpuload.index.mp4_samples import sample_packets
from gpuload.index.mp4_tables import read_tables
from gpuload.index.opening import Opening, read_opening
from gpuload.index.pictures import index_pictures
from gpuload.index.preambles import preamble_at
from gpuload.index.proxies import read_source_size, says_every_frame
from gpuload.index.scan import scan_packets
from gpuload.index.stills import index_still
from gpuload.index.survey import Survey
from gpuload.index.timeline import Clock, Evidence, build_timeline
from gpuload.index.trials import true_keyframes
from gpuload.index.types import (
    MAX_FRAME_PIXELS,
    MISSING,
    SILENT,
    NumberedPacket,
    PacketTable,
    VideoIndex,
)
from gpuload.sources.archives.formats import require_no_archive
from gpuload.sources.blocks import in_blocks
from gpuload.sources.files import open_source
from gpuload.sources.locations import Location


def build_index(
    path: Location, max_frame_pixels: int = MAX_FRAME_PIXELS, frame_rate: float | None = None
) -> VideoIndex:
    """Index a picture from its header, and a video from its MP4 tables or by a packet scan.

    With a ``frame_rate``, the path is a folder or archive of numbered pictures.
    """
    path = path.absolute()
    if frame_rate is not None:
        index = index_pictures(path, frame_rate)
        check_frame_size(index.stream.height, index.stream.width, max_frame_pixels)
        return index
    with open_source(path) as file:
        require_no_archive(path, file)
        fingerprint = file.version().fingerprint
        if still := index_still(path, file, fingerprint):
            check_frame_size(still.stream.height, still.stream.width, max_frame_pixels)
            return still
        with open_video(path, beside=file) as (container, stream):
            opening = read_opening(container, stream, max_frame_pixels)
            is_first = is_first_video(stream)
            comment = container.metadata.get("comment", "")
            frame_s = 1 / _frame_rate(stream)
            clock = Clock(container.format.name, float(stream.time_base or 0), frame_s)
            is_mp4 = clock.format.startswith("mov")
            listed = read_tables(file, stream, opening.head) if is_mp4 else None
        if listed is None:
            with in_blocks(file, path) as own, open_video(path, beside=own) as (container, stream):
                table, survey = scan_packets(path, own, container, stream, opening)
        else:
            table = listed.starting_at(opening.start)
            survey = sample_packets(file, opening.stream, table)

    table = _without_closing_markers(table, survey)
    packets_before = partial(_packets_before, path, opening, survey)
    flagged, entries = np.flatnonzero(table.keyframe), survey.entries
    if has_false_flags := survey.has_false_flags():
        true = true_keyframes(opening.stream, packets_before(len(table.sizes)))
        entries = dict.fromkeys(flagged.tolist(), Entry.NONE) | dict.fromkeys(true, Entry.CLEAN)
    evidence = Evidence(opening, table, clock, survey, packets_before)
    timeline = build_timeline(evidence)
    keyframes = choose_keyframes(flagged, entries, timeline.order)
    is_in_order = timeline.follows_stamps and bool((np.diff(timeline.frame_packets) > 0).all())
    saw_no_b_picture = listed is not None and not survey.b_pictures
    return VideoIndex(
        path=path,
        fingerprint=fingerprint,
        stream=opening.stream,
        positions=table.positions,
        sizes=table.sizes,
        direct=table.direct,
        order=timeline.order,
        has_silent_packets=bool((timeline.order[opening.start :] == SILENT).any()),
        keyframes=keyframes.numbers,
        keyframe_timestamps=np.where(table.dts == MISSING, table.pts, table.dts)[keyframes.numbers],
        closed_gops=keyframes.closed_gops,
        frame_packets=timeline.frame_packets,
        times_s=timeline.times_s,
        duration_s=timeline.duration_s,
        damage=table.damage.reason if table.damage else None,
        preambles=survey.headers.preambles,
        has_unflagged_keyframes=keyframes.has_unflagged,
        assumes_no_b_pictures=is_in_order and saw_no_b_picture and survey.may_reorder,
        assumes_own_headers=listed is not None and survey.headers.come_in_every_keyframe,
        misread_by_format_1=has_false_flags or not is_first or was_misread(evidence, timeline),
        source_size=read_source_size(comment),
        is_complete_proxy=says_every_frame(comment),
    )


def _frame_rate(stream: av.VideoStream) -> float:
    if stream.container.format.name == "mpeg" and stream.codec_context.framerate:
        return float(stream.codec_context.framerate)  # A guess would rest on a few timestamps.
    guessed = stream.guessed_rate
    if guessed and guessed < 1000:  # From useless timestamps, FFmpeg guesses the clock's own rate.
        return float(guessed)
    return float(stream.average_rate or 25)


def _without_closing_markers(table: PacketTable, survey: Survey) -> PacketTable:
    """Leave out the last packets if they have no picture. The last frame lasts until them."""
    count, unshown = len(table.sizes), set(survey.unshown)
    while count - 1 in unshown:
        count -= 1
    if count == len(table.sizes):
        return table
    last_dts, marker_dts = table.dts[count - 1 : count + 1].tolist()
    duration = 0 if MISSING in (last_dts, marker_dts) else marker_dts - last_dts
    return replace(table.before(count), last_duration=duration)


def _packets_before(
    path: Location, opening: Opening, survey: Survey, stop: int
) -> Iterator[NumberedPacket]:
    """Read the file again, and yield what a decoder takes from the opening's start on."""

    def as_stored() -> Iterator[NumberedPacket]:
        preambles = survey.headers.preambles
        with open_video(path) as (container, stream):
            for number, packet in islice(enumerate(demux(container, stream)), opening.start, stop):
                is_keyframe = packet.is_keyframe or number == opening.start
                preamble = preamble_at(preambles, number) if is_keyframe else b""
                yield NumberedPacket(number, preamble + bytes(packet), is_keyframe)

    return join_to_pictures(opening.stream, as_stored(), set(survey.unshown))
