"""Charades, as one clip for each action, or as whole videos with many labels."""

import re

from gpuload.clips.readers import roles
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.rows import Annotations, Place, Row
from gpuload.clips.readers.tables import Cells
from gpuload.clips.readers.values import is_blank, name_of, seconds
from gpuload.labels.classes import Names

COLUMNS = ("id", "actions", "subject", "scene", "script", "length")

_ACTION = re.compile(r"c(\d{1,6})\s+(\S+)\s+(\S+)")
_CLASS = re.compile(r"^c(\d{1,6})[ \t]+(.*\S)", re.MULTILINE)


def fits(document: Document) -> bool:
    columns = document.table.columns
    return len(set(COLUMNS) & set(columns)) >= 4 and not roles.matching(columns, "path")


def read(document: Document) -> Annotations:
    document.table.require("id", "actions")
    return _annotations(document, [row for own in document.table.map(_segments) for row in own])


def read_multilabel(document: Document) -> Annotations:
    document.table.require("id", "actions")
    return _annotations(document, document.table.map(_whole_video))


def _annotations(document: Document, rows: list[Row]) -> Annotations:
    file = document.beside("Charades_v1_classes.txt")
    names: Names = {int(n): name for n, name in _CLASS.findall(file.text)} if file else {}
    return Annotations(rows, names, {n: f"c{n:03}" for n in range(1000)}, search=True)


def _segments(place: Place, cells: Cells) -> list[Row]:
    name, actions = name_of(cells.get("id"), "id"), _actions(cells)
    length_s = None if is_blank(cells.get("length")) else seconds(cells["length"], "length")
    rows = []
    for label, start_s, end_s in actions:
        fault = None
        if end_s <= start_s:
            fault = f"c{label:03} of {name} does not end after its start"
        elif length_s is not None and start_s >= length_s:
            fault = f"c{label:03} of {name} starts past the end of the video"
        rows.append(Row(place, f"{name}.mp4", start_s, end_s, label, cells, fault=fault))
    return rows or [Row(place, f"{name}.mp4", fault=f"{name} has no actions")]


def _whole_video(place: Place, cells: Cells) -> Row:
    labels = sorted({label for label, _, _ in _actions(cells)})
    return Row(place, f"{name_of(cells.get('id'), 'id')}.mp4", label=labels, meta=cells)


def _actions(cells: Cells) -> list[tuple[int, float, float]]:
    actions = []
    for action in filter(None, map(str.strip, str(cells.pop("actions", "") or "").split(";"))):
        if not (match := _ACTION.fullmatch(action)):
            raise ValueError(f"an action must be like 'c092 3.10 7.20', got {action!r}.")
        actions.append((int(match[1]), seconds(match[2], "a start"), seconds(match[3], "an end")))
    return actions
