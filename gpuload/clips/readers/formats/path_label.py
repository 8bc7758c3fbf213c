"""Lists of a path and then nothing, a class id, a class name, or several ids."""

from typing import Any

from gpuload.clips.readers import roles
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.lists import Line
from gpuload.clips.readers.rows import Annotations, At, Row
from gpuload.clips.readers.values import number, whole


def fits(document: Document) -> bool:
    """True if the first line that is not a title is a row, and no header stands above it."""
    if document.json is not None:
        return False
    columns = document.table.columns
    if roles.matching(columns, "path") or sum(map(document.is_known, columns)) > 1:
        return False
    if not (first := document.first_line) or not first.is_row:
        return False
    parted_alike = first.spaced == (document.table.delimiter == "\t")
    return not (parted_alike and 1 < len(columns) == len(first.fields) + 1)


def read(document: Document) -> Annotations:
    if document.json is not None:
        raise document.error("is JSON, not a list of paths and labels.")
    rows = []
    with At(document.path) as at:
        for line in document.lines:
            at.place = line.number
            rows.append(Row(line.number, line.path, label=_label(line)))
    return Annotations(rows)


def _label(line: Line) -> Any:
    numbers = [number(field) for field in line.fields]
    if len(numbers) < 2:
        return line.fields[0] if line.fields else None
    if all(isinstance(found, int) for found in numbers):
        return [whole(found, "a class id") for found in numbers]
    if line.spaced and numbers[0] is None and not any(map(str.isdigit, line.fields[-1])):
        return " ".join(line.fields)  # A name of several words.
    raise ValueError(
        f"a path must be followed by one label or by several ids, got {line.fields}. "
        "For other columns, add a header such as path,start,end,label."
    )
