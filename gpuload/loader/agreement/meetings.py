"""Which loaders the ranks bring to one site of the program, and whether those can be the same.

A rank may have loaders that others lack, and use its loaders in any order. So two ranks disagree
only if each has brought a loader to the site that the other neither has brought nor holds ready.
"""

from collections import Counter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from gpuload.loader.agreement.board import Board
from gpuload.loader.agreement.terms import Terms, alive
from gpuload.loader.ranks import Ranks


class Arrival(NamedTuple):
    """A loader at a site, as told by the first rank that brought it."""

    rank: int
    digest: str
    repeat: int
    """How many loaders with these very terms the rank had brought before."""
    options: dict[str, Any]
    amount: str
    listing: str
    held: list[str]
    """The digests of the rank's other loaders that could still come."""


class Meeting:
    """This process's side of one site. The board lists the arrivals, each only once."""

    def __init__(self, site: str) -> None:
        self._site = site
        self._repeats: Counter[str] = Counter()
        self._brought: WeakKeyDictionary[Terms, int] = WeakKeyDictionary()
        self._latest_key: str | None = None
        self._board_prefix, self._read = "", 0
        self._unmatched: dict[tuple[str, int], Arrival] = {}

    def key_of(self, loader: Terms | Arrival) -> str:
        """Return the name that all ranks have for a loader that has come here."""
        repeat = loader.repeat if isinstance(loader, Arrival) else self._brought[loader]
        return f"{self._site}/{loader.digest}/{repeat}"

    def bring(self, terms: Terms, board: Board, ranks: Ranks) -> list[Arrival]:
        """Return the loaders that other ranks have here in place of this one."""
        if terms in self._brought:
            return []
        self._catch_up(board)
        self._forget_what_was_raised(board)
        repeat = self._brought[terms] = self._repeats[terms.digest]
        self._repeats[terms.digest] += 1
        self._latest_key = self.key_of(terms)
        held = sorted({other.digest for other in alive() if self._could_come(other, ranks)})
        listed = terms.options, terms.amount, terms.listing.digest
        own = Arrival(ranks.rank, terms.digest, repeat, *listed, held)
        while (own.digest, repeat) not in self._unmatched:
            self._note(Arrival(*board.claim(f"{self._site}/{self._read}", own)))
        if self._unmatched.pop((own.digest, repeat)).rank != ranks.rank:
            return []  # The rank that was first with it has looked for its rivals.
        others = self._unmatched.values()
        return [each for each in others if each.digest not in held and own.digest not in each.held]

    def _could_come(self, terms: Terms, ranks: Ranks) -> bool:
        is_made_elsewhere = self._site.startswith("made") and terms.site != self._site
        return terms.is_shared_among(ranks) and not is_made_elsewhere and terms not in self._brought

    def _catch_up(self, board: Board) -> None:
        if board.prefix != self._board_prefix:
            self._board_prefix, self._read, self._unmatched = board.prefix, 0, {}
        while note := board.read_note(f"{self._site}/{self._read}"):
            self._note(Arrival(*note))

    def _note(self, arrival: Arrival) -> None:
        self._read += 1
        self._unmatched[arrival.digest, arrival.repeat] = arrival

    def _forget_what_was_raised(self, board: Board) -> None:
        """A program may catch the error, and come back with loaders that agree."""
        if self._latest_key and board.read(f"alarm/{self._latest_key}"):
            for (digest, repeat), arrival in list(self._unmatched.items()):
                if board.read(f"alarm/{self.key_of(arrival)}"):
                    self._repeats[digest] = max(self._repeats[digest], repeat + 1)
                    del self._unmatched[digest, repeat]
