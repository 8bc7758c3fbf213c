"""Rows under named columns, from delimited text or from JSON records."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

from gpuload._common.quoting import brief, without_secrets
from gpuload._common.wording import counted, examples
from gpuload.clips.readers.places import Locator, Place
from gpuload.clips.suffixes import MEDIA_SUFFIXES
from gpuload.sources.locations import Location

T = TypeVar("T")
Cells = dict[str, Any]

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_WHOLE_LINE_CELL = re.compile(
    r"""\s*(?:"((?:[^"]|"")*+)"|'((?:[^']|\b'\b)*+)'|“([^”]*)”|\u2018(.*)\u2019)[\s,;]*"""
)
_csv_reader = partial(csv.reader, skipinitialspace=True)


@dataclass(frozen=True, slots=True)
class Table:
    path: Location
    columns: list[str]
    """Their names, as :func:`column_key` gives them."""
    rows: Callable[[Locator], Iterator[tuple[Place, Cells]]]
    """Yields each row with its place, and keeps the locator at that place."""
    header_line: int | None = None
    delimiter: str | None = None

    def map(self, function: Callable[[Place, Cells], T]) -> list[T]:
        """Call ``function`` on each row, whose cells it may keep. Errors gain the row's place."""
        with Locator(self.path) as locator:
            return [function(place, cells) for place, cells in self.rows(locator)]

    def require(self, *names: str) -> None:
        if absent := [name for name in names if name not in self.columns]:
            raise self.error("has no column {names}.", names=examples(absent))

    def error(self, template: str, /, **facts: object) -> ValueError:
        """Return an error about the header, which ends with a list of the columns."""
        listed = f" Its columns are {examples(self.columns, 20)}." if self.columns else ""
        locator = Locator(self.path, self.header_line)
        return locator.error(template + "{listed}", listed=listed, **facts)


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Return a column's name in one spelling: ``" Start Time (s)"`` is ``start_time_s``."""
    return re.sub(r"\W+", "_", without_secrets(name).lower()).strip("_") or name.strip()


def from_json(path: Location, records: list[tuple[Place, Any]]) -> Table:
    """Read a list of objects, or one object in which only one value is such a list."""
    if len(records) == 1 and isinstance(only := records[0][1], dict):
        lists = [k for k, v in only.items() if isinstance(v, list) and v and type(v[0]) is dict]
        if len(lists) == 1 and not any(map(_names_media, only.values())):
            records = [(f"{lists[0]} entry {n}", v) for n, v in enumerate(only[lists[0]], 1)]
    keys = (key for _, record in records if isinstance(record, dict) for key in record)
    columns = list(dict.fromkeys(map(column_key, keys)))

    def rows(locator: Locator) -> Iterator[tuple[Place, Cells]]:
        for place, record in records:
            locator.place = place
            if not isinstance(record, dict):
                raise ValueError(f"must be an object with named fields, got {brief(record):.60}.")
            cells = {column_key(k): v.strip() if type(v) is str else v for k, v in record.items()}
            if len(cells) < len(record):
                _require_distinct([column_key(key) for key in record])
            yield place, cells

    return Table(path, columns, rows)


def from_text(path: Location, text: str, is_known: Callable[[str], bool]) -> Table:
    """Read delimited text. What stands above its header is a title, and is passed over."""
    text = _without_quotes_around_rows(text, is_known)
    if not (header := _find_header(text, is_known)):
        return Table(path, [], lambda locator: iter(()))
    keys = [column_key(name) for name in header.names]
    while not keys[-1]:
        keys.pop()

    def rows(locator: Locator) -> Iterator[tuple[Place, Cells]]:
        locator.place = header.line
        _require_distinct(keys)
        for line, row in _rows_below(header, text, locator):
            if len(row) < len(keys) or any(row[len(keys) :]):
                raise ValueError(
                    f"has {counted(len(row), 'cell')}, and the header has {len(keys)}. Give each "
                    f"column a cell, and put quotes around any that holds {header.delimiter!r}."
                )
            if row != header.names:  # Files that were joined repeat their header.
                cells = dict(zip(keys, row, strict=False))
                cells.pop("", None)  # This is a column with no name, such as pandas' row numbers.
                yield line, cells

    return Table(path, [key for key in keys if key], rows, header.line, header.delimiter)


def split_line(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(_csv_reader([line], delimiter=delimiter))]
    except csv.Error:
        return [line]


def unquoted(line: str) -> str | None:
    """Return what a line holds, if all of it is one cell in quotes."""
    if not (cell := _WHOLE_LINE_CELL.fullmatch(line)):
        return None
    return cell[cell.lastindex or 0].replace('""', '"').strip()


def _without_quotes_around_rows(text: str, is_known: Callable[[str], bool]) -> str:
    """A spreadsheet that took each row for one cell saves it in quotes, the header included."""
    rows = []
    for line in io.StringIO(text):
        if (row := unquoted(line) if line.strip() else "") is None:
            return text
        rows.append(row)
    header = _find_header(bare := "\n".join(rows), is_known)
    return bare if header and len(header.names) > 1 else text


def _find_header(text: str, is_known: Callable[[str], bool]) -> _Header | None:
    """Return the line and the delimiter that give the most known column names.

    ``csv.Sniffer`` would not find the line, and a title or decimal commas can defeat it.
    """
    merits = []
    lines = text[: 1 << 20].split("\n", _HEADER_WITHIN_LINES)[:_HEADER_WITHIN_LINES]
    for number, line in enumerate(lines, 1):
        if any(_names_media(cell) for mark in _DELIMITERS for cell in split_line(line, mark)):
            break  # The rows have begun.
        if without_secrets(line) != line:  # A URL with a query is in a row or a title.
            continue
        for delimiter in _DELIMITERS if any(mark in line for mark in _DELIMITERS) else ", ":
            header = _Header(number, delimiter, split_line(line, delimiter))
            keys = [column_key(name) for name in header.names]
            known, named = sum(map(is_known, keys)), sum(map(bool, keys))
            if named and (delimiter != " " or known >= 3):  # A title has spaces too.
                merits.append(((known, named > 1, -number, named), header))
    return max(merits, key=lambda pair: pair[0])[1] if merits else None


def _rows_below(header: _Header, text: str, locator: Locator) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not empty, with the line on which it starts."""
    lines = io.StringIO(text).readlines()
    reader = _csv_reader(lines[header.line :], delimiter=header.delimiter)
    locator.place = first = header.line + 1
    try:
        for cells in reader:
            last = header.line + reader.line_num
            if last > first:  # Parse it again strictly, as a stray quote swallows the later rows.
                next(_csv_reader(lines[first - 1 : last], delimiter=header.delimiter, strict=True))
            row = list(map(str.strip, cells))
            if any(row):
                yield first, row
            locator.place = first = last + 1
    except csv.Error as error:
        raise ValueError(f"is not valid CSV ({error}). Look for a quote left open.") from None


def _names_media(value: Any) -> bool:
    return isinstance(value, str) and value.strip("\"' ").lower().endswith(MEDIA_SUFFIXES)


def _require_distinct(keys: list[str]) -> None:
    for key, times in Counter(filter(None, keys)).items():
        if times > 1:
            raise ValueError(f"has {times} columns named {key}. Rename all but one.")
