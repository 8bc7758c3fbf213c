"""An annotation file, which is parsed once in each way that a format asks for."""

import errno
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from gpuload._common.errors import StorageError
from gpuload.clips.readers import tables
from gpuload.clips.readers.json_text import is_json, parse_json
from gpuload.clips.readers.lists import Line, parse_list
from gpuload.clips.readers.places import Locator, Place
from gpuload.clips.readers.roles import Roles
from gpuload.clips.readers.text import Text, read_text
from gpuload.clips.readers.urls import UrlRule
from gpuload.labels.classes import Classes
from gpuload.sources import folders
from gpuload.sources.locations import Location, Url

T = TypeVar("T")


@dataclass
class Document:
    """The file, which for HMDB51 is a folder, and the options that a format may need."""

    path: Location
    encoding: str | None
    root: Location | None = None
    columns: Roles = field(default_factory=dict)
    classes: Classes = field(default_factory=dict)
    is_known_column: Callable[[str], bool] = bool
    """This tells a table's header from its title. By default, any name counts."""
    is_class_file: bool = False
    allow_urls: bool = False
    frame_rate: float | None = None

    @property
    def url_rule(self) -> UrlRule:
        return UrlRule(self.root, self.allow_urls)

    @cached_property
    def is_folder(self) -> bool:
        return folders.is_folder(self.path)

    @cached_property
    def stored(self) -> Text:
        return read_text(self.path, self.encoding, is_class_file=self.is_class_file)

    @property
    def text(self) -> str:
        return "".join(self.stored.pieces())

    @cached_property
    def json(self) -> list[tuple[Place, Any]] | None:
        return parse_json(self.path, self.text) if is_json(self.path, self.stored.start) else None

    @property
    def json_object(self) -> dict[str, Any]:
        """The file's one JSON object, or an empty one if it is anything else."""
        values = self.json or []
        return values[0][1] if len(values) == 1 and isinstance(values[0][1], dict) else {}

    @cached_property
    def table(self) -> tables.Table:
        if self.json is not None:
            return tables.from_json(self.path, self.json)
        return tables.from_text(self.path, self.stored.lines, self.is_known_column)

    @cached_property
    def lines(self) -> list[Line]:
        """The file as a list with no header, in which each line is a path and then fields."""
        return [] if self.json is not None else parse_list(self.text)

    @cached_property
    def first_line(self) -> Line | None:
        """The first of :attr:`lines`, found without parsing the whole of a file that is no list."""
        start = [] if self.json is not None else parse_list(self.stored.start[: 1 << 16])
        return start[0] if start else None

    def map_lines(self, function: Callable[[Line], T]) -> list[T]:
        """Call ``function`` on each of :attr:`lines`. Its errors gain the line's number."""
        lines, results = self.lines, []
        with Locator(self.path) as locator:
            for line in lines:
                locator.place = line.number
                results.append(function(line))
        return results

    def class_file(self, *names: str) -> "Document | None":
        """Return the first of these files that lies in the same folder, in upper or lower case."""
        folder = self.path.parent
        if isinstance(folder, Url):  # Its listing may be huge, or not be had.
            spellings = dict.fromkeys(own for name in names for own in (name, name.lower()))
            path: Location | None = _first_on_server([folder / name for name in spellings])
        else:
            beside = {entry.name.lower(): entry.name for entry in folders.scan(folder)}
            path = next((folder / beside[n.lower()] for n in names if n.lower() in beside), None)
        return Document(path, self.encoding, is_class_file=True) if path else None

    def needs_class_file(self, name: str) -> ValueError:
        return self.error("needs {name} beside it, or {classes=}, for its class ids.", name=name)

    def error(self, template: str, /, **facts: object) -> ValueError:
        return Locator(self.path).error(template, **facts)


def _first_on_server(urls: list[Url]) -> Url | None:
    """A signature opens one file only, and some servers refuse what they do not have."""
    for url in urls:
        try:
            if folders.is_file(url):
                return url
        except StorageError as error:
            if error.errno != errno.EACCES:
                raise
            note = f"{url}: access was refused, so this class file is not used, if there is one."
            warnings.warn(note, stacklevel=1)
            break
    return None
