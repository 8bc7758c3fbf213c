"""Lists of a path and then nothing, a class id, a class name, or several ids."""

from typing import Any

from gpuload._common.quoting import brief
from gpuload.clips.readers import roles
from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.lists import Line
from gpuload.clips.readers.values import to_number, to_whole


def fits(document: Document) -> bool:
    """Whether the first line that is not a title holds data, and no header stands above it."""
    if document.json is not None:
        return False
    columns = document.table.columns
    if roles.matching(columns, "path") or sum(map(document.is_known_column, columns)) > 1:
        return False
    if not (first := document.first_line) or not first.is_data:
        return False
    # A line above that is parted in the same way, into as many cells, is a header after all.
    parted_alike = first.spaced == (document.table.delimiter == "\t")
    return not (parted_alike and first.fields and len(columns) == len(first.fields) + 1)


def read(document: Document) -> Contents:
    if document.json is not None:
        raise document.error("is JSON, not a list of paths and labels.")
    return Contents(document.map_lines(lambda x: Annotation(x.number, x.path, label=_label(x))))


def _label(line: Line) -> Any:
    numbers = [to_number(field) for field in line.fields]
    if len(numbers) < 2:
        return line.fields[0] if line.fields else None
    if all(isinstance(found, int) for found in numbers):
        return [to_whole(found, "a class id") for found in numbers]
    if line.spaced and numbers[0] is None and not any(map(str.isdigit, line.fields[-1])):
        return " ".join(line.fields)  # This is one name of several words.
    raise ValueError(
        f"a path must be followed by one label or by several ids, got {brief(line.fields)}. "
        "For other columns, add a header such as path,start,end,label."
    )
