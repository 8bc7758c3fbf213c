"""The process group's key-value store, as a board for notes. No call waits for another rank."""

import json
import os
import time
import weakref
from typing import Any

from torch import distributed
from torch.utils.data import get_worker_info

from gpuload.loader.agreement.journal import Journal
from gpuload.loader.ranks import Ranks, current_ranks

_ABSENT = b"absent"
_parents_groups: list[object] = []


class BoardGoneError(Exception):
    """The store does not answer, as when the rank that held it has exited."""


class _Spare:
    """What takes the store's place once it has gone.

    Only a process's first group has one, as the journal cannot tell a later group's notes apart.
    """

    def __init__(self) -> None:
        self.journal: Journal | None = None
        self.store: Any = None
        self._since_s = time.time()
        self._group: weakref.ref[Any] | None = None

    def follow(self, group: Any, store: Any) -> None:
        if self._group is None:
            self._group = weakref.ref(group)
            while hasattr(store, "underlying_store"):
                store = store.underlying_store
            is_torchruns = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
            if hasattr(store, "port") and not is_torchruns and os.name == "posix":
                self.journal = Journal(store.port, self._since_s)
        elif self._group() is not group:
            self.journal = self.store = None

    def take_over(self) -> bool:
        if self.journal:
            self.store, self.journal = self.journal.as_store(), None
        return self.store is not None


_spare = _Spare()


class Board:
    """It keeps no hold on the store, which must end when its group is destroyed."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def read(self, key: str) -> bytes | None:
        # get() would wait for a key that is not there. This gives back what it expected instead.
        value: bytes = self._call("compare_set", key, _ABSENT, _ABSENT)
        return None if value == _ABSENT else value

    def read_note(self, key: str) -> Any:
        return json.loads(self.read(key) or "null")

    def write(self, key: str, value: bytes) -> None:
        self._call("set", key, value)
        self._copy(key, value)

    def write_note(self, key: str, note: object) -> None:
        self.write(key, json.dumps(note).encode())

    def claim(self, key: str, note: object) -> Any:
        """Leave a note unless there is one already. Return whichever came first."""
        first = self._call("compare_set", key, "", json.dumps(note))
        self._copy(key, first)
        return json.loads(first)

    def remove(self, key: str) -> None:
        self._call("delete_key", key)

    def _copy(self, key: str, value: bytes) -> None:
        if _spare.journal:
            _spare.journal.add(f"{self.prefix}/{key}", value)

    def _call(self, method: str, key: str, *values: str | bytes) -> Any:
        try:
            store = distributed.distributed_c10d._get_default_store()
            _spare.follow(distributed.group.WORLD, store)
            try:
                return getattr(_spare.store or store, method)(f"{self.prefix}/{key}", *values)
            except RuntimeError:
                if not _spare.take_over():
                    raise
                return getattr(_spare.store, method)(f"{self.prefix}/{key}", *values)
        except (RuntimeError, ValueError, AttributeError) as error:
            raise BoardGoneError(str(error).partition("\n")[0]) from error


def group_ranks() -> Ranks | None:
    """Return this process's rank, if it is one of several and may use their store.

    A forked child has its parent's connection to the store, and would garble its messages.
    """
    ranks = current_ranks()
    if ranks.world_size == 1 or get_worker_info() or distributed.group.WORLD in _parents_groups:
        return None
    return ranks


def _after_fork() -> None:
    global _spare
    _spare = _Spare()
    if current_ranks().world_size > 1:
        _parents_groups.append(distributed.group.WORLD)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
