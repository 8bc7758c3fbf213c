"""The lines of a catalogue, kept so that no two processes ever write to one file.

On NFS, appends from two machines overwrite each other. So each process adds its lines to a journal
of its own, and whoever has the turn writes ``proxies.jsonl`` anew, with the journals' lines at its
end. Its first line says how many bytes of each journal it holds already.
"""

import json
import os
import threading
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuload._common import checks
from gpuload._common.atomic import replacing
from gpuload._common.partials import has_ended, this_process
from gpuload.sources.retries import retried

FORMAT_VERSION = 1
NAME = "proxies.jsonl"
WORK = ".building"
"""The folder in a cache through which processes share the building."""

_FORMAT = "gpuload-proxies"
_STALE_S = 24 * 3600


class _Edition(NamedTuple):
    """What tells one ``proxies.jsonl`` from the next, without reading all of it."""

    head: bytes
    size: int


class _OvertakenError(Exception):
    """Another process wrote the catalogue, as this one was silent for so long."""


class Journals:
    """Any thread may ``append``. The rest is for one thread."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / NAME
        self._folder = directory / WORK / "journals"
        self._own: Path | None = None
        self._lock = threading.Lock()
        self._edition: _Edition | None = None
        self._offsets: dict[str, int] = {}

    def read_on(self) -> tuple[bool, list[bytes]]:
        """Return the lines that are new, and whether they replace all the earlier ones."""
        is_anew, lines = False, []
        while True:
            if self._edition:
                lines += self._read_journals(self._offsets).splitlines()
            if self._edition == self._read(with_lines=False)[0]:  # Or a journal may have gone.
                return is_anew, lines
            self._edition, body = self._read(with_lines=True)
            is_anew, lines, self._offsets = True, body.splitlines(), self._merged(self._edition)

    def append(self, line: bytes) -> None:
        with self._lock:
            if not (self._own and self._own.exists()):
                self._folder.mkdir(parents=True, exist_ok=True)
                self._own = self._folder / f"{this_process()}.{uuid.uuid4().hex}.jsonl"
            with self._own.open("ab") as file:
                file.write(b"\n" + line + b"\n")  # It starts its own line after a torn one, too.
                file.flush()
                os.fsync(file.fileno())  # Or a power cut could leave a proxy that has no record.

    def exist(self) -> bool:
        return bool(self._journals())

    def merge(self, lines: Iterable[bytes] = ()) -> None:
        """Move the journals' lines, and then these, to the catalogue. The caller has the turn."""
        more = list(lines)
        with self._lock:
            spent = [path for path in self._journals() if self._is_spent(path)]
            while True:
                with suppress(_OvertakenError):
                    self._rewrite(more)
                    break
            for path in spent:
                with suppress(OSError):
                    path.unlink()

    def _rewrite(self, more: list[bytes]) -> None:
        edition = self._read(with_lines=False)[0]
        offsets = self._merged(edition)
        if not (lines := [*filter(None, self._read_journals(offsets).splitlines()), *more]):
            return
        listed = {path.name for path in self._journals()}
        merged = {name: size for name, size in offsets.items() if name in listed}
        head = {"format": _FORMAT, "format_version": FORMAT_VERSION, "merged": merged}
        body = self._read(with_lines=True)[1].splitlines()
        with replacing(self._path) as partial:
            partial.write_bytes(b"\n".join([json.dumps(head).encode(), *body, *lines]))
            if self._read(with_lines=False)[0] != edition:
                raise _OvertakenError

    def _read(self, *, with_lines: bool) -> tuple[_Edition, bytes]:
        """The file is opened each time, as only then does NFS check what it has cached."""

        def read() -> tuple[_Edition, bytes]:
            with self._path.open("rb") as file:
                edition = _Edition(file.readline() or b"\n", os.fstat(file.fileno()).st_size)
                return edition, file.read() if with_lines else b""

        try:
            return retried(self._path, read)  # It goes stale if it is replaced meanwhile.
        except FileNotFoundError:
            return _Edition(b"", 0), b""

    def _read_journals(self, offsets: dict[str, int]) -> bytes:
        """Return the whole lines that lie after these offsets, and move the offsets on."""
        tails = []
        for path in self._journals():
            with suppress(FileNotFoundError):
                start = offsets.get(path.name, 0)
                tails.append(retried(path, _whole_lines, path, start))
                offsets[path.name] = start + len(tails[-1])
        return b"".join(tails)

    def _journals(self) -> list[Path]:
        return sorted(self._folder.glob("*.jsonl"))

    def _is_spent(self, path: Path) -> bool:
        """Whether nothing more will be added to it. Another machine's writer cannot be asked."""
        if path == self._own or has_ended(path.name.partition(".")[0]):
            return True
        with suppress(OSError):
            return time.time() - path.stat().st_mtime > _STALE_S
        return False

    def _merged(self, edition: _Edition) -> dict[str, int]:
        if not edition.head:
            return {}
        version, merged = None, {}
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            head = json.loads(edition.head)
            version = int(head["format_version"]) if head["format"] == _FORMAT else None
            merged = {name: max(int(size), 0) for name, size in head.get("merged", {}).items()}
        if version is None:
            raise ValueError(f"{self._path} is not a cache's record. Cache to another folder.")
        checks.not_newer(self._path, version, FORMAT_VERSION)
        return merged


def _whole_lines(path: Path, start: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        tail = file.read()
    return tail[: tail.rfind(b"\n") + 1]
