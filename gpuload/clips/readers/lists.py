"""Lists with no header, in which each line is a path and then fields."""

import re
from itertools import dropwhile
from typing import NamedTuple

from gpuload.clips.readers.delimited import split_line, unquoted
from gpuload.clips.suffixes import MEDIA_SUFFIXES

_QUOTED = re.compile(r"""(?:"(.+?)"|'(.+?)'|“(.+?)”|\u2018(.+?)\u2019)(?=[\s,;]|$)""")
_SUFFIX = re.compile(f"(?:{'|'.join(map(re.escape, MEDIA_SUFFIXES))})(?=[\\s,;]|$)", re.IGNORECASE)
_FILE = re.compile(r"[^\s,;]+\.[a-z][a-z0-9]{1,4}(?=[\s,;]|$)", re.IGNORECASE)
_WITH_QUERY = re.compile(r"https?://[^\s?]+\?[^\s,;]*(?:[,;]\S*[=&][^\s,;]*)?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d[\d.,:]*")


class Line(NamedTuple):
    number: int
    path: str
    fields: list[str]
    is_data: bool
    """Whether it has a file's suffix or a number, which a title has not."""
    spaced: bool = True
    """Whether its fields are parted by spaces or tabs, and not by commas or semicolons."""


def parse_list(text: str) -> list[Line]:
    """Parse the lines, but for empty ones, comments, and any title or header above the data."""
    stripped = enumerate(map(str.strip, text.split("\n")), 1)
    lines = [_parse(number, line) for number, line in stripped if line.strip(",; \t")]
    if not any(_names_a_file(line.path) for line in lines[:50]):
        return lines  # Without suffixes, a title cannot be told from a path.
    lines = [line for line in lines if line.path[0] != "#" or _SUFFIX.search(line.path)]
    return list(dropwhile(lambda line: not line.is_data, lines))


def _parse(number: int, line: str) -> Line:
    """A path may hold spaces, so it ends at its closing quote or its suffix, if it has either."""
    if (row := unquoted(line)) and not row.lower().endswith(MEDIA_SUFFIXES):
        inner = _parse(number, row)
        # The quotes are around the fields too, unless they keep a number in a path with no suffix.
        if inner.fields and (_names_a_file(row) or _FILE.match(row) or _QUOTED.match(row)):
            return inner
    if quoted := _QUOTED.match(line):
        path = quoted[quoted.lastindex or 0]
        return _line(number, path, line[quoted.end() :], _names_a_file(path))
    if url := _WITH_QUERY.match(line):
        return _line(number, url[0], line[url.end() :], True)
    if suffixes := list(_SUFFIX.finditer(line)):
        end = suffixes[-1].end()
        return _line(number, line[:end], line[end:], True)
    if file := _FILE.match(line):  # Its suffix is not one that we list, but it is no title.
        return _line(number, file[0], line[file.end() :], True)
    words = line.split()  # With no suffix, the path ends where the trailing numbers begin.
    in_path = len(words)
    while in_path > 1 and _NUMBER.fullmatch(words[in_path - 1]):
        in_path -= 1
    path, fields = line.rsplit(None, len(words) - in_path)[0], words[in_path:]
    return Line(number, path, fields, is_data=in_path == 1 and bool(fields))


def _names_a_file(text: str) -> bool:
    return bool(_SUFFIX.search(text) or _WITH_QUERY.match(text))


def _line(number: int, path: str, rest: str, has_suffix: bool) -> Line:
    delimiter = rest.lstrip(" ")[:1]
    spaced = delimiter not in (",", ";")
    if spaced:
        fields = [word.strip("\"'") for word in rest.rstrip(",; \t").split()]
    else:
        fields = [field for field in split_line(rest, delimiter) if field]
    is_data = has_suffix or any(map(_NUMBER.fullmatch, fields))
    return Line(number, path, fields, is_data, spaced)
