"""Charades, as one clip for each action, or as whole videos with many labels."""

import re

from gpuload._common.quoting import brief
from gpuload.clips.readers import roles
from gpuload.clips.readers.annotations import Annotation, Contents, span_fault
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.places import Place
from gpuload.clips.readers.tables import Cells
from gpuload.clips.readers.values import is_blank, to_seconds, to_video_name
from gpuload.labels.classes import Names

COLUMNS = ("id", "actions", "subject", "scene", "script", "length")

_ACTION = re.compile(r"c(\d{1,6})\s+(\S+)\s+(\S+)")
_CLASS = re.compile(r"^c(\d{1,6})[ \t]+(.*\S)", re.MULTILINE)


def fits(document: Document) -> bool:
    columns = document.table.columns
    return len(set(COLUMNS) & set(columns)) >= 4 and not roles.matching(columns, "path")


def read(document: Document) -> Contents:
    document.table.require("id", "actions")
    return _contents(document, [each for row in document.table.map(_segments) for each in row])


def read_multilabel(document: Document) -> Contents:
    document.table.require("id", "actions")
    return _contents(document, document.table.map(_whole_video))


def _contents(document: Document, annotations: list[Annotation]) -> Contents:
    file = document.class_file("Charades_v1_classes.txt")
    names: Names = {int(n): name for n, name in _CLASS.findall(file.text)} if file else {}
    return Contents(annotations, names, {n: f"c{n:03}" for n in range(1000)}, search=True)


def _segments(place: Place, cells: Cells) -> list[Annotation]:
    name, actions = to_video_name(cells.get("id"), "id"), _actions(cells)
    video_s = None if is_blank(cells.get("length")) else to_seconds(cells["length"], "length")
    found = []
    for label, start_s, end_s in actions:
        if fault := span_fault(start_s, end_s, video_s):
            fault = f"c{label:03} of {name} {fault}"
        found.append(Annotation(place, f"{name}.mp4", start_s, end_s, label, cells, fault=fault))
    return found or [Annotation(place, f"{name}.mp4", fault=f"{name} has no actions")]


def _whole_video(place: Place, cells: Cells) -> Annotation:
    ids = sorted({label for label, _, _ in _actions(cells)})
    return Annotation(place, f"{to_video_name(cells.get('id'), 'id')}.mp4", label=ids, meta=cells)


def _actions(cells: Cells) -> list[tuple[int, float, float]]:
    actions = []
    for action in filter(None, map(str.strip, str(cells.pop("actions", "") or "").split(";"))):
        if not (match := _ACTION.fullmatch(action)):
            raise ValueError(f"an action must be like 'c092 3.10 7.20', got {brief(action)}.")
        start_s, end_s = to_seconds(match[2], "a start"), to_seconds(match[3], "an end")
        actions.append((int(match[1]), start_s, end_s))
    return actions
