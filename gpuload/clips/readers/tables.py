"""Rows under named columns, from delimited text or from JSON records."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

from gpuload._common.wording import counted, examples
from gpuload.clips.readers.rows import At, Place
from gpuload.clips.suffixes import MEDIA_SUFFIXES

T = TypeVar("T")
Cells = dict[str, Any]

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50


@dataclass(frozen=True, slots=True)
class Table:
    path: Path
    columns: list[str]
    """As :func:`column_key` gives them."""
    records: Callable[[At], Iterator[tuple[Place, Cells]]]
    line: int | None = None
    """The header's."""
    delimiter: str | None = None

    def map(self, function: Callable[[Place, Cells], T]) -> list[T]:
        """Call ``function`` on each row, whose cells it may keep. Errors gain the row's place."""
        with At(self.path) as at:
            return [function(place, cells) for place, cells in self.records(at)]

    def require(self, *names: str) -> None:
        if absent := [name for name in names if name not in self.columns]:
            raise self.error(f"has no column {examples(absent)}.")

    def error(self, cause: str) -> ValueError:
        listed = f" Its columns are {examples(self.columns, 20)}." if self.columns else ""
        return At(self.path, self.line).error(cause + listed)


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """``" Start Time (s)"`` is ``start_time_s``."""
    return re.sub(r"\W+", "_", name.lower()).strip("_") or name.strip()


def from_json(path: Path, values: list[tuple[Place, Any]]) -> Table:
    """From a list of objects, or from one object in which only one value is such a list."""
    if len(values) == 1 and isinstance(only := values[0][1], dict):
        lists = [k for k, v in only.items() if isinstance(v, list) and v and type(v[0]) is dict]
        if len(lists) == 1 and not any(map(_names_media, only.values())):
            values = [(f"{lists[0]} entry {n}", v) for n, v in enumerate(only[lists[0]], 1)]
    keys = (key for _, value in values if isinstance(value, dict) for key in value)
    columns = list(dict.fromkeys(map(column_key, keys)))

    def records(at: At) -> Iterator[tuple[Place, Cells]]:
        for at.place, value in values:
            if not isinstance(value, dict):
                raise ValueError(f"must be an object with named fields, got {value!r:.60}.")
            cells = {column_key(k): v.strip() if type(v) is str else v for k, v in value.items()}
            if len(cells) < len(value):
                _require_distinct([column_key(key) for key in value])
            yield at.place, cells

    return Table(path, columns, records)


def from_text(path: Path, text: str, is_known: Callable[[str], bool]) -> Table:
    """The header is the row with the most known names. What stands above it is a title."""
    lines = text[: 1 << 20].split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]
    above_data = list(takewhile(lambda line: not _has_media(line), lines))
    if not (header := max(_headers(above_data, is_known), key=lambda h: h[0], default=None)):
        return Table(path, [], lambda at: iter(()))
    _, line, delimiter, keys = header
    names = split_line(lines[line - 1], delimiter)
    while not keys[-1]:
        keys.pop()

    def records(at: At) -> Iterator[tuple[Place, Cells]]:
        at.place = line
        _require_distinct(keys)
        for first, row in _rows(io.StringIO(text).readlines(), line, delimiter, at):
            if len(row) != len(keys) and (len(row) < len(keys) or any(row[len(keys) :])):
                raise ValueError(
                    f"has {counted(len(row), 'cell')}, and the header has {len(keys)}. Give each "
                    f"column a cell, and put quotes around any that holds {delimiter!r}."
                )
            if row != names:  # Files that were joined repeat their header.
                cells = dict(zip(keys, row, strict=False))
                cells.pop("", None)  # A column with no name, such as pandas' row numbers.
                yield first, cells

    return Table(path, [key for key in keys if key], records, line, delimiter)


def split_line(line: str, delimiter: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in row]


def _has_media(line: str) -> bool:
    return any(_names_media(cell) for mark in _DELIMITERS for cell in split_line(line, mark))


def _headers(
    lines: list[str], is_known: Callable[[str], bool]
) -> Iterator[tuple[tuple[int, ...], int, str, list[str]]]:
    """Each way to read a line as the header: its merit, line number, delimiter and columns."""
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS if any(map(line.count, _DELIMITERS)) else ", ":
            keys = [column_key(cell) for cell in split_line(line, delimiter)]
            known, named = sum(map(is_known, keys)), sum(map(bool, keys))
            if named and (delimiter != " " or known >= 3):  # A title has spaces too.
                yield (known, named > 1, -number, named), number, delimiter, keys


def _rows(lines: list[str], skip: int, delimiter: str, at: At) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, after ``skip`` lines, and the line on which it starts."""
    reader = csv.reader(lines[skip:], delimiter=delimiter, skipinitialspace=True)
    at.place = first = skip + 1
    try:
        for row in reader:
            last = skip + reader.line_num
            if last > first:  # A stray quote would swallow the rows after it.
                own = lines[first - 1 : last]
                next(csv.reader(own, delimiter=delimiter, skipinitialspace=True, strict=True))
            if any(row := list(map(str.strip, row))):
                yield first, row
            at.place = first = last + 1
    except csv.Error as error:
        raise ValueError(f"is not valid CSV ({error}). Look for a quote left open.") from None


def _names_media(value: Any) -> bool:
    return isinstance(value, str) and value.strip("\"' ").lower().endswith(MEDIA_SUFFIXES)


def _require_distinct(keys: list[str]) -> None:
    for key, times in Counter(filter(None, keys)).items():
        if times > 1:
            raise ValueError(f"has {times} columns named {key}. Rename all but one.")
