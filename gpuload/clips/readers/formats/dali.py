"""DALI's file list: a path, a class id, and perhaps a start and an end in seconds."""

import re

from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.formats import path_label
from gpuload.clips.readers.lists import Line
from gpuload.clips.readers.places import Locator
from gpuload.clips.readers.values import to_seconds, to_whole

_INTEGER = re.compile(r"\d+")


def fits(document: Document) -> bool:
    if not path_label.fits(document):
        return False
    lines = [line for line in document.lines if len(line.fields) > 1]
    if not lines or not _INTEGER.fullmatch(lines[0].fields[0]):
        return False
    has_only_ids = all(_INTEGER.fullmatch(field) for line in lines for field in line.fields)
    if has_only_ids and any(len(line.fields) > 3 for line in lines):
        return False
    if not all(line.spaced for line in lines):
        cause = "has no header, so its numbers could be times or labels"
        way_out = "Add a header such as path,start,end,label, or give"
    elif has_only_ids:
        cause, way_out = "the numbers could be a DALI row or several labels", "Give"
    else:
        return True
    raise Locator(document.path, lines[0].number).error(
        "{cause}. {way_out} {format='dali'} for a label, a start and an end, or "
        "{format='path_label'} for several labels.",
        cause=cause,
        way_out=way_out,
    )


def read(document: Document) -> Contents:
    return Contents(document.map_lines(_annotation))


def _annotation(line: Line) -> Annotation:
    if not 1 <= len(line.fields) <= 3:
        raise ValueError("a DALI row must be a path, a label, and perhaps a start and an end.")
    label, *times = line.fields
    if any(time.startswith("-") for time in times):
        raise ValueError("a negative time counts from the video's end. Write it from the start.")
    start_s = to_seconds(times[0], "the start") if times else 0.0
    end_s = to_seconds(times[1], "the end") if len(times) > 1 else None
    fault = "starts and ends at the same time" if start_s == end_s else None
    class_id = to_whole(label, "the label")
    return Annotation(line.number, line.path, start_s, end_s, class_id, fault=fault)
