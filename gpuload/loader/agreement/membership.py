"""What this process remembers of its dealings with the other ranks of its group."""

import os
import threading
from collections import Counter

from gpuload.loader.agreement.board import Board
from gpuload.loader.agreement.meetings import Meeting
from gpuload.loader.ranks import Ranks

lock = threading.RLock()
"""Hold it to join, and to use what that returns."""


class Membership:
    def __init__(self) -> None:
        self.name = os.urandom(8).hex()
        self.attempt = 0
        self.loops: Counter[str] = Counter()
        """How many loops each loader's terms have had at each site."""
        self.streams: set[str] = set()
        """The digests of loaders that had an epoch's batches taken at several sites."""
        self._meetings: dict[str, Meeting] = {}

    def meeting(self, site: str) -> Meeting:
        return self._meetings.setdefault(site, Meeting(site))


_current = Membership()


def join(ranks: Ranks) -> tuple[Membership, Board]:
    """Return the part of the store that holds this attempt's notes.

    ``torchrun`` keeps its store when it restarts the ranks. A process that finds its rank taken
    starts a new attempt, to which the others follow. With a new store, all is forgotten.
    """
    global _current
    job = Board(f"gpuload/{ranks.world_size}")
    if not job.read(f"process/{_current.name}"):
        _current = Membership()
        job.write_note(f"process/{_current.name}", ranks.rank)
    while (
        job.read(f"{_current.attempt + 1}/begun")
        or job.claim(f"{_current.attempt}/rank/{ranks.rank}", _current.name) != _current.name
    ):
        _current.attempt += 1
        job.write_note(f"{_current.attempt}/begun", True)
    return _current, Board(f"{job.prefix}/{_current.attempt}")
