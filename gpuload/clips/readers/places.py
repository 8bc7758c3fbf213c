"""Saying where in a file a fault lies."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gpuload._common.messages import Message
from gpuload.clips.errors import message_of

Place = int | str
"""A line number, or words such as "entry 3" where a line is not enough."""


def describe_place(place: Place) -> str:
    return f"line {place}" if isinstance(place, int) else place


@dataclass(slots=True)
class Locator:
    """Puts the file and the place before the message of a ``ValueError`` raised in its block.

    A loop over a file stays inside one ``with`` block, and sets ``place`` as it goes.
    """

    path: Path
    place: Place | None = None

    def error(self, template: str, /, **facts: object) -> ValueError:
        """Return an error to raise outside the block. The arguments are those of ``Message``."""
        where = self.path if self.place is None else f"{self.path}, {describe_place(self.place)}"
        return ValueError(Message.joined(": ", [str(where), Message(template, **facts)]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ValueError):
            raise self.error("{cause}", cause=message_of(error)) from None
