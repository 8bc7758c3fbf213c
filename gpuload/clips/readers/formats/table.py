"""Any CSV, TSV, JSON or JSON Lines file with a column of paths."""

from typing import Any

from gpuload._common.messages import Message
from gpuload.clips.readers import roles, values
from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.places import Place
from gpuload.clips.readers.tables import Cells
from gpuload.labels.classes import Names


def read(document: Document, fixed: roles.Roles | None = None) -> Contents:
    """Read the table. ``fixed`` has the roles that a format built on this one settles."""
    table = document.table
    if not table.columns:
        raise document.error("has no header or field names. Name the columns, as in path,label.")
    found = roles.assign(table, (fixed or {}) | document.columns)
    column = {role: names[0] for role, names in found.items() if names}
    used = {name for role, names in found.items() if role != "subset" for name in names}
    times = [column[role] for role in ("start", "end", "duration") if role in column]
    time_cells = table.map(lambda _, cells: [cells.get(name) for name in times]) if times else []
    mark = values.decimal_mark(cell for row in time_cells for cell in row)
    names: Names = {}

    def cell(cells: Cells, name: str | None) -> Any:
        value = cells.get(name) if name else None
        return None if values.is_blank(value) else values.with_point(value, mark, table.delimiter)

    def time_s(cells: Cells, role: str) -> float | None:
        value = cell(cells, column.get(role))
        return None if value is None else values.to_seconds(value, column[role])

    def annotations(place: Place, cells: Cells) -> list[Annotation]:
        paths = cells.get(column["path"])
        if not (isinstance(paths, list) and paths):
            paths = [paths]
        videos = [values.to_video_name(path, column["path"]) for path in paths]
        start_s, end_s = time_s(cells, "start") or 0.0, time_s(cells, "end")
        if end_s is None and (duration_s := time_s(cells, "duration")) is not None:
            end_s = round(start_s + duration_s, 9)
        heads = {head: cell(cells, head) for head in found["label"]}
        label = heads if len(heads) > 1 else next(iter(heads.values()), None)
        if "label_id" in column:
            label = _named_id(cells.get(column["label_id"]), label, column, names)
        subset = cells.get(column["subset"]) if "subset" in column else None
        subset = None if values.is_blank(subset) else str(subset)
        meta = {name: value for name, value in cells.items() if name not in used} or None
        return [Annotation(place, video, start_s, end_s, label, meta, subset) for video in videos]

    return Contents([each for row in table.map(annotations) for each in row], names)


def _named_id(value: Any, name: Any, column: dict[str, str], names: Names) -> Any:
    """With a column of ids and one of names, the first is the label and the second names it."""
    if values.is_blank(name) or isinstance(value, list) or str(value).startswith("["):
        return value
    class_id = values.to_whole(value, column["label_id"])
    if not isinstance(name, str) or values.to_number(name) is not None:
        if values.to_number(name) == class_id:
            return class_id
        template = "{label} and {label_id} could each be the label. Choose with {columns=}."
        raise ValueError(Message(template, columns={"label": column["label"]}, **column))
    if (above := names.setdefault(class_id, name)) != name:
        template = (
            "class {id} is {name!r} here and {above!r} above. Correct one, "
            "or take the ids alone with {columns=}."
        )
        columns = {"label": column["label_id"]}
        raise ValueError(Message(template, id=class_id, name=name, above=above, columns=columns))
    return class_id
