"""Long lists that ranks compare by digest, and in which they can find the line that differs.

One rank puts a list on the board, in pages. Another reads one page, and only if they disagree.
"""

import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice, zip_longest
from typing import NamedTuple

from gpuload.loader.agreement.board import Board
from gpuload.loader.state import digest

_LINES_A_PAGE = 4096
_LONG_LISTS_KEPT = 8
"""A program may draw new clips for every epoch, and must not fill the store with them."""
_WRITING_S = 10
"""How long a rank that is about to raise gives another to finish writing its pages."""

_long_lists: deque[tuple[Board, str, int]] = deque()


class Difference(NamedTuple):
    number: int
    own: str | None
    other: str | None
    """``None`` if that rank's list has ended."""


class Listing:
    """Only the digests stay in memory. ``lines`` is called again whenever they are needed."""

    def __init__(self, lines: Callable[[], Iterable[str]]) -> None:
        self._lines = lines

    @cached_property
    def digest(self) -> str:
        return digest(page.encode() for page in self._page_digests)

    def publish(self, board: Board, rank: int) -> None:
        """Write the pages, unless another rank with the same list has undertaken to."""
        name = f"list/{self.digest}"
        if board.claim(f"{name}/writer", rank) != rank or board.read(name):
            return
        for number, page in enumerate(self._pages()):
            board.write(f"{name}/{number}", zlib.compress(page, 1))
        board.write_note(name, self._page_digests)
        if len(self._page_digests) > 1:
            _long_lists.append((board, name, len(self._page_digests)))
        if len(_long_lists) > _LONG_LISTS_KEPT:
            _remove(*_long_lists.popleft())

    def first_difference(self, board: Board, other_digest: str) -> Difference | None:
        """Return ``None`` if the other list is no longer on the board."""
        name, deadline = f"list/{other_digest}", time.monotonic() + _WRITING_S
        while not (other_pages := board.read_note(name)):
            if time.monotonic() > deadline or not board.read(f"{name}/writer"):
                return None
            time.sleep(0.05)
        page, *_ = _first_unequal(self._page_digests, other_pages)
        stored = board.read(f"{name}/{page}")
        if stored is None and page < len(other_pages):
            return None
        own = next(islice(self._pages(), page, None), None)
        found = _first_unequal(_lines_of(own), _lines_of(stored and zlib.decompress(stored)))
        return found._replace(number=page * _LINES_A_PAGE + found.number)

    @cached_property
    def _page_digests(self) -> list[str]:
        return [digest([page]) for page in self._pages()]

    def _pages(self) -> Iterator[bytes]:
        lines = iter(self._lines())
        while page := list(islice(lines, _LINES_A_PAGE)):
            yield "\0".join(page).encode(errors="backslashreplace")


def _lines_of(page: bytes | None) -> list[str]:
    return page.decode().split("\0") if page else []


def _first_unequal(own: list[str], other: list[str]) -> Difference:
    pairs = enumerate(zip_longest(own, other))
    return next(Difference(number, a, b) for number, (a, b) in pairs if a != b)


def _remove(board: Board, name: str, pages: int) -> None:
    for key in (name, *(f"{name}/{number}" for number in range(pages)), f"{name}/writer"):
        board.remove(key)
