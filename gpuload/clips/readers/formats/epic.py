"""EPIC-Kitchens 100 and 55. Cut by the timestamps: the frame columns assume the wrong rate."""

from collections import Counter

from gpuload.clips.classes import Names
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.rows import Annotations, Place, Row
from gpuload.clips.readers.tables import Cells
from gpuload.clips.readers.values import is_blank, name_of, seconds, whole

_SPAN = ("video_id", "start_timestamp", "stop_timestamp")
_LABELS = {"verb": "verb_class", "noun": "noun_class"}
COLUMNS = (*_SPAN, *_LABELS.values(), "narration_id", "uid", "participant_id")


def fits(document: Document) -> bool:
    columns = set(document.table.columns)
    return len(columns.intersection(COLUMNS)) >= 4 and "label" not in columns


def read(document: Document) -> Annotations:
    table = document.table
    labelled = any(name in table.columns for pair in _LABELS.items() for name in pair)
    table.require(*_SPAN, *(_LABELS.values() if labelled else ()))
    videos: dict[object, str] = {}
    ids: dict[object, int] = {}

    def class_id(cells: Cells, column: str) -> int | None:
        if (value := str(cells.pop(column, ""))) not in ids and not is_blank(value):
            ids[value] = whole(value, column)
        return ids.get(value)

    def row(place: Place, cells: Cells) -> Row:
        if (video := str(cells.get("video_id"))) not in videos:
            name = name_of(cells.get("video_id"), "video_id")
            videos[video] = f"{name.partition('_')[0]}/videos/{name}.MP4"
        start_s = seconds(cells.pop("start_timestamp", None), "start_timestamp")
        end_s = seconds(cells.pop("stop_timestamp", None), "stop_timestamp")
        label = {head: class_id(cells, c) for head, c in _LABELS.items()} if labelled else None
        return Row(place, videos[video], start_s, end_s, label, cells)

    rows = table.map(row)
    if not labelled:
        return Annotations(rows, search=True)
    names = {head: _class_file(document, head) for head in _LABELS}
    hints = {head: {} if names[head] else _commonest(rows, head) for head in _LABELS}
    return Annotations(rows, names, hints, search=True)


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
    pairs = Counter((row.label[head], row.meta.get(head)) for row in rows if row.meta)
    return {number: str(word) for (number, word), _ in reversed(pairs.most_common()) if word}
