"""EPIC-Kitchens 100 and 55. Cut by the timestamps: the frame columns assume the wrong rate."""

from collections import Counter
from functools import cache

from gpuload.clips.readers import roles
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.rows import Annotations, Place, Row
from gpuload.clips.readers.tables import Cells
from gpuload.clips.readers.values import name_of, seconds, whole
from gpuload.labels.classes import Names

_SPAN = ("video_id", "start_timestamp", "stop_timestamp")
_LABELS = {"verb": "verb_class", "noun": "noun_class"}
COLUMNS = (*_SPAN, *_LABELS.values(), "narration_id", "uid", "participant_id")


def fits(document: Document) -> bool:
    columns = document.table.columns
    if len(set(COLUMNS) & set(columns)) < 4:
        return False
    others = [name for name in columns if name != "video_id"]
    if own := roles.matching(others, "path") + roles.matching(others, "label"):
        raise document.table.error(
            f"is like EPIC-Kitchens, but has {own[0]} too. Give format='table' to use that column, "
            "or format='epic100' to keep it as meta."
        )
    return True


def read(document: Document) -> Annotations:
    table = document.table
    labelled = any(name in table.columns for pair in _LABELS.items() for name in pair)
    table.require(*_SPAN, *(_LABELS.values() if labelled else ()))
    video, class_id = cache(_video), cache(_class_id)

    def row(place: Place, cells: Cells) -> Row:
        start_s = seconds(cells.pop("start_timestamp", None), "start_timestamp")
        end_s = seconds(cells.pop("stop_timestamp", None), "stop_timestamp")
        label = None
        if labelled:
            verb = class_id(str(cells.pop("verb_class", "")), "verb_class")
            label = {"verb": verb, "noun": class_id(str(cells.pop("noun_class", "")), "noun_class")}
        return Row(place, video(str(cells.get("video_id") or "")), start_s, end_s, label, cells)

    rows = table.map(row)
    if not labelled:
        return Annotations(rows, search=True)
    names = {head: _class_file(document, head) for head in _LABELS}
    hints = {head: {} if names[head] else _commonest(rows, head) for head in _LABELS}
    return Annotations(rows, names, hints, search=True)


def _video(video_id: str) -> str:
    name = name_of(video_id, "video_id")
    return f"{name.partition('_')[0]}/videos/{name}.MP4"


def _class_id(value: str, column: str) -> int | None:
    return whole(value, column) if value else None


def _class_file(document: Document, head: str) -> Names:
    """The two datasets number their classes differently, and only EPIC-55 has a ``uid``."""
    if "uid" in document.table.columns:
        name, id_column, name_column = f"EPIC_{head}_classes.csv", f"{head}_id", "class_key"
    else:
        name, id_column, name_column = f"EPIC_100_{head}_classes.csv", "id", "key"
    if not (file := document.beside(name)):
        return {}
    file.table.require(id_column, name_column)
    return dict(file.table.map(lambda _, c: (whole(c[id_column], id_column), c[name_column])))


def _commonest(rows: list[Row], head: str) -> Names:
    """A class gathers many words, such as take, grab and pick-up."""
    pairs = Counter([(row.label[head], str(row.meta.get(head, ""))) for row in rows if row.meta])
    return {number: word for (number, word), _ in reversed(pairs.most_common()) if word}
