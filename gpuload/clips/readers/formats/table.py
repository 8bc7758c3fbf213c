"""Any CSV, TSV, JSON or JSON Lines file with a column of paths."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any

from gpuload._common.messages import Message
from gpuload.clips.readers import roles, values
from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.places import Locator
from gpuload.labels.classes import Names


def read(document: Document, fixed: roles.Roles | None = None) -> Contents:
    """Read the table. ``fixed`` has the roles that a format built on this one settles."""
    table = document.table
    if not table.columns:
        raise document.error("has no header or field names. Name the columns, as in path,label.")
    found = roles.assign(table, (fixed or {}) | document.columns)
    column = {role: names[0] for role, names in found.items() if names}
    used = {name for role, names in found.items() if role != "subset" for name in names}
    times = {column[role] for role in ("start", "end", "duration") if role in column}
    places, cells, metas = table.split({*column.values(), *found["label"]} - times, times, used)
    in_order = (cells[column[role]] for role in ("start", "end", "duration") if role in column)
    mark = values.decimal_mark(chain.from_iterable(zip(*in_order, strict=True)))
    names: Names = {}

    def each(function: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
        """Call it on the cells of each row. An error gains the row's place."""
        results: list[Any] = []
        with Locator(table.path) as locator:
            try:
                results.extend(map(function, *columns))
            except ValueError:
                locator.place = places[len(results)]
                raise
        return results

    def plain(value: Any) -> Any:
        return None if values.is_blank(value) else values.with_point(value, mark, table.delimiter)

    def time_s(name: str, value: Any) -> float | None:
        return None if (value := plain(value)) is None else values.to_seconds(value, name)

    def role(name: str, function: Callable[[str, Any], Any]) -> list[Any]:
        if name not in column:
            return [None] * len(places)
        return each(partial(function, column[name]), cells[column[name]])

    def times_s(name: str) -> list[Any]:
        may_be_plain = name in column and table.lists and mark != ","
        found = values.plain_seconds(cells[column[name]]) if may_be_plain else None
        return found or role(name, time_s)

    videos = role("path", _videos)
    starts_s, ends_s = [start_s or 0.0 for start_s in times_s("start")], times_s("end")
    if "duration" in column:

        def end_s(start_s: float, given_s: float | None, duration: Any) -> float | None:
            if given_s is not None or (duration_s := time_s(column["duration"], duration)) is None:
                return given_s
            return round(start_s + duration_s, 9)

        ends_s = each(end_s, starts_s, ends_s, cells[column["duration"]])
    heads = {head: each(plain, cells[head]) for head in found["label"]}
    labels = next(iter(heads.values()), [None] * len(places))
    if len(heads) > 1:
        labels = [dict(zip(heads, own, strict=True)) for own in zip(*heads.values(), strict=True)]
    if "label_id" in column:
        labels = each(partial(_named_id, column, names), cells[column["label_id"]], labels)
    subsets = role("subset", lambda _, value: None if values.is_blank(value) else str(value))
    cells.clear()
    rows = list(map(Annotation, places, videos, starts_s, ends_s, labels, metas, subsets))
    if list in map(type, videos):
        rows = [row._replace(video=video) for row in rows for video in _listed(row.video)]
    return Contents(rows, names)


def _videos(column: str, value: Any) -> str | list[str]:
    if isinstance(value, list) and value:
        return [values.to_video_name(path, column) for path in value]
    return values.to_video_name(value, column)


def _listed(videos: str | list[str]) -> list[str]:
    return videos if isinstance(videos, list) else [videos]


def _named_id(column: dict[str, str], names: Names, value: Any, name: Any) -> Any:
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
