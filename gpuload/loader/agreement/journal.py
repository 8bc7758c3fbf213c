"""A copy of the notes in a temporary file, for ranks that outlive the store.

Without ``torchrun``, the store ends with rank 0, which in a short run may be before another rank's
first batch. Ranks that have one parent process, as under ``mp.spawn``, then read this instead.
"""

import base64
import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import distributed

_PREFIX = "gpuload-ranks-"
_MOST_BYTES = 4 << 20
"""It is for short runs, so a long one stops adding to it."""
_LONG_NOTE_BYTES = 8 << 10
"""Longer ones only serve to name what differs, and must leave half the room to the others."""
_KEPT_S = 24 * 3600


class Journal:
    """The ranks all add to one file. None of them knows when the last has ended, so it stays."""

    def __init__(self, port: int, since_s: float) -> None:
        """Lines from before ``since_s`` are those of an earlier job on this port."""
        self._path = Path(tempfile.gettempdir(), f"{_PREFIX}{os.getppid()}-{port}")
        self._since_s = since_s
        for other in self._path.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if time.time() - other.lstat().st_mtime > _KEPT_S:
                    other.unlink()

    def add(self, key: str, value: bytes) -> None:
        line = json.dumps([time.time(), key, base64.b64encode(value).decode()])
        room = _MOST_BYTES // 2 if len(value) > _LONG_NOTE_BYTES else _MOST_BYTES
        with suppress(OSError), open(self._path, "ab", 0, opener=_open_own) as file:
            if file.tell() < room:
                file.write(f"\n{line}".encode())

    def as_store(self) -> Any:
        """Return a store with this job's notes, or ``None`` unless it has all of rank 0's."""
        store: Any = distributed.HashStore()  # type: ignore[attr-defined]
        has_first_rank = False
        with suppress(OSError), open(self._path, "rb", opener=_open_own) as file:
            for line in file:
                with suppress(ValueError):  # A full disk may have cut it short.
                    time_s, key, value = json.loads(line)
                    if time_s >= self._since_s:
                        store.set(key, base64.b64decode(value))
                        has_first_rank |= key.endswith("/rank/0")
            if has_first_rank and file.tell() < _MOST_BYTES:
                return store
        return None


def _open_own(path: str, flags: int) -> int:
    """Every user may write in the temporary folder."""
    handle = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    if os.fstat(handle).st_uid != os.getuid():
        os.close(handle)
        raise PermissionError(f"{path} is another user's.")
    return handle
