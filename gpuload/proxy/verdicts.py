"""Telling a job's other ranks that a source has failed, so that they all leave it out, or raise.

The fault may pass, so a verdict holds only for processes that were running when it was given, and
only once for each. A later job, or a later call, tries the source again.
"""

import hashlib
import os
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

from torch import distributed

from gpuload._common.atomic import write_atomically

_started_s = time.monotonic()
_heeded: set[str] = set()


def has_fellow_ranks() -> bool:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_world_size() > 1
    return os.environ.get("WORLD_SIZE", "1") != "1"


class Verdicts:
    """Give or withdraw a verdict only while holding the claim on its source."""

    def __init__(self, folder: Path, settings: object) -> None:
        self._folder, self._settings = folder, settings
        self._is_shared = has_fellow_ranks()

    def give(self, source: str, reason: str) -> None:
        if self._is_shared:
            _heeded.add(mark := uuid.uuid4().hex)
            text = f"{mark} {reason}".encode(errors="backslashreplace")
            with suppress(OSError):  # The others then try for themselves.
                write_atomically(self._path_of(source), text, sync=False)

    def withdraw(self, source: str) -> None:
        with suppress(OSError):
            self._path_of(source).unlink()

    def heed(self, source: str) -> str | None:
        """Return the reason for which another rank could not make this source's proxy."""
        if self._is_shared:
            with suppress(OSError), self._path_of(source).open(encoding="utf-8") as file:
                mark, _, reason = file.read().partition(" ")
                if mark not in _heeded and self._is_recent(os.fstat(file.fileno()).st_mtime):
                    _heeded.add(mark)
                    return reason
        return None

    def _is_recent(self, written_s: float) -> bool:
        """A file's age is measured against a new one's, as our clock may not be its server's."""
        with tempfile.TemporaryFile(dir=self._folder) as new:
            age_s = os.fstat(new.fileno()).st_mtime - written_s
        return abs(age_s) < time.monotonic() - _started_s

    def _path_of(self, source: str) -> Path:
        return (
            self._folder / hashlib.sha256(ascii((source, self._settings)).encode()).hexdigest()[:32]
        )


def _start_anew() -> None:
    global _started_s
    _started_s = time.monotonic()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_anew)
