"""Saying where in a file a fault lies."""

from dataclasses import dataclass
from typing import Self

from gpuload._common.messages import Message, reworded
from gpuload._common.quoting import without_secrets
from gpuload.clips.errors import message_of
from gpuload.sources.locations import Location

Place = int | str
"""A line number, or words such as "entry 3" where a line is not enough."""


def describe_place(place: Place) -> str:
    return f"line {place}" if isinstance(place, int) else place


@dataclass(slots=True)
class Locator:
    """Puts the file and the place before the message of a ``ValueError`` raised in its block.

    A loop over a file stays inside one ``with`` block, and sets ``place`` as it goes.
    """

    path: Location
    place: Place | None = None

    def error(self, template: str, /, **facts: object) -> ValueError:
        """Return an error to raise outside the block. The arguments are those of ``Message``."""
        where = "" if self.place is None else f", {describe_place(self.place)}"
        text = Message.joined(": ", [f"{self.path}{where}", Message(template, **facts)])
        return ValueError(reworded(text, without_secrets))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ValueError):
            raise self.error("{cause}", cause=message_of(error)) from None
