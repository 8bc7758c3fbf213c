"""Any CSV, TSV, JSON or JSON Lines file with a column of paths."""

from typing import Any

from gpuload.clips.readers import roles
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.rows import Annotations, Place, Row
from gpuload.clips.readers.tables import Cells
from gpuload.clips.readers.values import (
    decimal_mark,
    is_blank,
    name_of,
    number,
    seconds,
    whole,
    with_point,
)
from gpuload.labels.classes import Names


def read(document: Document, fixed: roles.Roles | None = None) -> Annotations:
    table = document.table
    if not table.columns:
        raise document.error("has no header or field names. Name the columns, as in path,label.")
    found = roles.assign(table, (fixed or {}) | document.columns)
    column = {role: names[0] for role, names in found.items() if names}
    used = {name for role, names in found.items() if role != "subset" for name in names}
    times = [column[role] for role in ("start", "end", "duration") if role in column]
    time_cells = table.map(lambda _, cells: [*map(cells.get, times)]) if times else []
    mark = decimal_mark(cell for row in time_cells for cell in row)
    names: Names = {}

    def cell(cells: Cells, name: str | None) -> Any:
        value = cells.get(name) if name else None
        return None if is_blank(value) else with_point(value, mark, table.delimiter)

    def time_s(cells: Cells, role: str) -> float | None:
        value = cell(cells, column.get(role))
        return None if value is None else seconds(value, column[role])

    def rows(place: Place, cells: Cells) -> list[Row]:
        path = cells.get(column["path"])
        videos = [name_of(p, column["path"]) for p in (type(path) is list and path) or [path]]
        start_s, end_s = time_s(cells, "start") or 0.0, time_s(cells, "end")
        if end_s is None and (duration_s := time_s(cells, "duration")) is not None:
            end_s = round(start_s + duration_s, 9)
        heads = {head: cell(cells, head) for head in found["label"]}
        label = heads if len(heads) > 1 else next(iter(heads.values()), None)
        if "label_id" in column:
            label = _named_id(cells.get(column["label_id"]), label, column, names)
        subset = cells.get(column["subset"]) if "subset" in column else None
        subset = None if is_blank(subset) else str(subset)
        meta = {name: value for name, value in cells.items() if name not in used} or None
        return [Row(place, video, start_s, end_s, label, meta, subset) for video in videos]

    return Annotations([row for own in table.map(rows) for row in own], names)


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
