"""Finding the header and the rows of delimited text."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any, NamedTuple

from gpuload._common.quoting import without_secrets
from gpuload._common.wording import counted
from gpuload.clips.readers.places import Locator
from gpuload.clips.suffixes import MEDIA_SUFFIXES

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_LONGEST_HEADER = 1 << 20
_WHOLE_LINE_CELL = re.compile(
    r"""\s*(?:"((?:[^"]|"")*+)"|'((?:[^']|\b'\b)*+)'|“([^”]*)”|\u2018(.*)\u2019)[\s,;]*"""
)
_csv_reader = partial(csv.reader, skipinitialspace=True)

Lines = Callable[[], Iterator[str]]
"""Each call goes through a text again. The lines keep their ends."""


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Return a column's name in one spelling: ``" Start Time (s)"`` is ``start_time_s``."""
    return re.sub(r"\W+", "_", without_secrets(name).lower()).strip("_") or name.strip()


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


def names_media(value: Any) -> bool:
    return isinstance(value, str) and value.strip("\"' ").lower().endswith(MEDIA_SUFFIXES)


def without_quotes_around_rows(lines: Lines, is_known: Callable[[str], bool]) -> Lines:
    """A spreadsheet that took each row for one cell saves it in quotes, the header included."""

    def bare() -> Iterator[str]:
        return (f"{unquoted(line) or ''}\n" for line in lines())

    if any(line.strip() and unquoted(line) is None for line in lines()):
        return lines
    header = find_header(bare(), is_known)
    return bare if header and len(header.names) > 1 else lines


def find_header(lines: Iterable[str], is_known: Callable[[str], bool]) -> Header | None:
    """Return the line and the delimiter that give the most known column names.

    ``csv.Sniffer`` would not find the line, and a title or decimal commas can defeat it.
    """
    merits = []
    start = "".join(islice(lines, _HEADER_WITHIN_LINES))[:_LONGEST_HEADER]
    for number, line in enumerate(start.split("\n"), 1):
        if any(names_media(cell) for mark in _DELIMITERS for cell in split_line(line, mark)):
            break  # The rows have begun.
        if without_secrets(line) != line:  # A URL with a query is in a row or a title.
            continue
        for delimiter in _DELIMITERS if any(mark in line for mark in _DELIMITERS) else ", ":
            header = Header(number, delimiter, split_line(line, delimiter))
            keys = [column_key(name) for name in header.names]
            known, named = sum(map(is_known, keys)), sum(map(bool, keys))
            if named and (delimiter != " " or known >= 3):  # A title has spaces too.
                merits.append(((known, named > 1, -number, named), header))
    return max(merits, key=lambda pair: pair[0])[1] if merits else None


def rows_below(
    header: Header, width: int, lines: Iterable[str], locator: Locator
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row of data, which has ``width`` cells or more, with the line it starts on."""
    above, delimiter, names = header
    lines = islice(lines, above, None)
    longest_split = 0 if delimiter == " " else csv.field_size_limit()
    locator.place = first = above + 1
    try:
        for line in lines:
            if '"' in line or len(line) > longest_split:
                cells, count = _quoted_row(line, lines, delimiter)
            else:  # The csv module would give the same, in four times as long.
                cells, count = line.split(delimiter), 1
            row = list(map(str.strip, cells))
            if any(row) and row != names:  # Files that were joined repeat their header.
                if len(row) != width and (len(row) < width or any(row[width:])):
                    raise ValueError(
                        f"has {counted(len(row), 'cell')}, and the header has {width}. Give each "
                        f"column a cell, and put quotes around any that holds {delimiter!r}."
                    )
                yield first, row
            locator.place = first = first + count
    except csv.Error as error:
        raise ValueError(f"is not valid CSV ({error}). Look for a quote left open.") from None


def _quoted_row(line: str, later: Iterable[str], delimiter: str) -> tuple[list[str], int]:
    """Return the cells of the row that starts on this line, and how many lines it takes."""
    reader = _csv_reader((line, ""), delimiter=delimiter)
    cells = next(reader)
    if reader.line_num == 1 or (second := next(iter(later), None)) is None:
        return cells, 1
    # It is parsed strictly, as a stray quote would swallow the later rows.
    reader = _csv_reader(chain((line, second), later), delimiter=delimiter, strict=True)
    return next(reader), reader.line_num
