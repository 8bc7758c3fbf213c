"""What a format's reader gives, and how it says where a fault lies."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gpuload.labels.classes import Classes

Place = int | str
"""A line number, or words where that is not enough."""


class Row(NamedTuple):
    """One clip, as the file has it."""

    place: Place
    video: str
    """The path from the root, or where the dataset puts the video if it is searched for."""
    start_s: float = 0.0
    end_s: float | None = None
    label: Any = None
    """An id, a number, a name, text for any of those, a list of them, or a dict of heads."""
    meta: dict[str, Any] | None = None
    subset: str | None = None
    fault: str | None = None
    """Why an official file's row gives no clip. Such rows are counted in one warning."""


@dataclass(slots=True)
class Annotations:
    rows: list[Row]
    classes: Classes = field(default_factory=dict)
    """The ids and names that the dataset fixes, if it does."""
    hints: Classes = field(default_factory=dict)
    """Names for ids that get none in any other way."""
    search: bool = False
    """A file's name identifies the video, which may lie in any folder under the root."""
    verbatim: bool = False
    """Paths and labels are exactly those of the clips."""
    root: Path | None = None
    """Overrides the root."""


def locate(place: Place) -> str:
    return f"line {place}" if isinstance(place, int) else place


class At:
    """Puts the file and the place before the message of a ``ValueError`` raised within.

    A loop over rows stays inside one block, and sets ``place`` as it goes.
    """

    def __init__(self, path: Path, place: Place | None = None) -> None:
        self.path, self.place = path, place

    def error(self, cause: object) -> ValueError:
        place = "" if self.place is None else f", {locate(self.place)}"
        return ValueError(f"{self.path}{place}: {cause}")

    def __enter__(self) -> "At":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ValueError):
            raise self.error(error) from None
