"""Any CSV, TSV, JSON or JSON Lines file with a column of paths."""

from typing import Any

from gpuload.clips.classes import Names
from gpuload.clips.readers import roles
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.rows import Annotations, Place, Row
from gpuload.clips.readers.tables import Cells
from gpuload.clips.readers.values import is_blank, name_of, number, seconds, whole


def read(document: Document, fixed: roles.Roles | None = None) -> Annotations:
    if not document.table.columns:
        raise document.error("has no header that names its columns, or is empty.")
    found = roles.assign(document.table, (fixed or {}) | document.columns)
    column = {role: names[0] for role, names in found.items() if names}
    used = {name for role, names in found.items() if role != "subset" for name in names}
    names: Names = {}

    def time_s(cells: Cells, role: str) -> float | None:
        value = cells.get(column[role]) if role in column else None
        return None if is_blank(value) else seconds(value, column[role])

    def row(place: Place, cells: Cells) -> Row:
        video = name_of(cells.get(column["path"]), column["path"])
        start_s, end_s = time_s(cells, "start") or 0.0, time_s(cells, "end")
        if end_s is None and (duration_s := time_s(cells, "duration")) is not None:
            end_s = round(start_s + duration_s, 9)
        heads = {head: cells.get(head) for head in found["label"]}
        label = heads if len(heads) > 1 else next(iter(heads.values()), None)
        if "label_id" in column:
            label = _named_id(cells.get(column["label_id"]), label, column, names)
        subset = cells.get(column["subset"]) if "subset" in column else None
        meta = {name: value for name, value in cells.items() if name not in used} or None
        return Row(
            place, video, start_s, end_s, label, meta, None if is_blank(subset) else str(subset)
        )

    return Annotations(document.table.map(row), names)


def _named_id(value: Any, name: Any, column: dict[str, str], names: Names) -> Any:
    """With a column of ids and one of names, the first is the label and the second names it."""
    if is_blank(name) or isinstance(value, list) or str(value).startswith("["):
        return value
    class_id = whole(value, column["label_id"])
    if not isinstance(name, str) or number(name) is not None:
        if number(name) == class_id:
            return class_id
        raise ValueError(
            f"{column['label']} and {column['label_id']} could each be the label. "
            f"Choose with columns={{'label': {column['label']!r}}}."
        )
    if names.setdefault(class_id, name) != name:
        raise ValueError(
            f"class {class_id} is {name!r} here and {names[class_id]!r} above. Correct one, "
            f"or take the ids alone with columns={{'label': {column['label_id']!r}}}."
        )
    return class_id
