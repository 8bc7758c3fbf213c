"""An annotation file, parsed in each way that a format asks for, once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gpuload.clips.readers import lists, tables
from gpuload.clips.readers.json_text import is_json, parse_json
from gpuload.clips.readers.roles import Roles
from gpuload.clips.readers.rows import At, Place
from gpuload.clips.readers.text import read_text
from gpuload.labels.classes import Classes


@dataclass
class Document:
    """The file, which for HMDB51 is a folder, and the options that a format may need."""

    path: Path
    is_known: Callable[[str], bool] = bool
    """Whether a name is that of a column, by which the header is found."""
    root: Path | None = None
    columns: Roles = field(default_factory=dict)
    classes: Classes = field(default_factory=dict)

    @cached_property
    def text(self) -> str:
        return read_text(self.path)

    @cached_property
    def json(self) -> list[tuple[Place, Any]] | None:
        return parse_json(self.path, self.text) if is_json(self.path, self.text) else None

    @property
    def json_object(self) -> dict[str, Any]:
        """The file's one JSON object, or an empty one if it is anything else."""
        values = self.json or []
        return values[0][1] if len(values) == 1 and isinstance(values[0][1], dict) else {}

    @cached_property
    def table(self) -> tables.Table:
        if self.json is not None:
            return tables.from_json(self.path, self.json)
        return tables.from_text(self.path, self.text, self.is_known)

    @cached_property
    def lines(self) -> list[lists.Line]:
        """As a list with no header: on each line a path, and what follows it."""
        return [] if self.json is not None else lists.parse_list(self.text)

    @cached_property
    def first_line(self) -> lists.Line | None:
        """The first of :attr:`lines`, found without parsing a whole file that is no list."""
        start = [] if self.json is not None else lists.parse_list(self.text[: 1 << 16])
        return start[0] if start else None

    def beside(self, *names: str) -> "Document | None":
        """The first of these files that lies in the same folder, in any case."""
        found = {path.name.lower(): path for path in self.path.parent.iterdir()}
        paths = [found[name.lower()] for name in names if name.lower() in found]
        return Document(paths[0]) if paths else None

    def error(self, cause: str, place: Place | None = None) -> ValueError:
        return At(self.path, place).error(cause)
