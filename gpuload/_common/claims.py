"""Dividing named pieces of work among any processes that share a folder.

A claim is a file that only one process can create, which holds on NFS too, where locks may not.
Its holder keeps changing it. Another takes it over once the holder is seen to have ended, or the
file has stayed the same for a while by the watcher's own clock.

A claim only saves work. Now and then two processes will do one piece, and that must be harmless.
"""

import errno
import hashlib
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Self

from gpuload._common.partials import has_ended, this_process
from gpuload._common.watch import Step, pause

_BEAT_S = 2.0
_SILENCE_S = 30.0
"""A holder that cannot be asked after is taken for dead when it has been silent for so long."""
_FIRST_PAUSE_S = 0.02
_LONGEST_PAUSE_S = 0.5
_GONE = (errno.ENOENT, errno.ESTALE)


class Claims:
    """Threads may share it. Use it in a ``with`` block, whose end releases all that it holds.

    The folder is made when it is needed, and removed when it is empty. If it cannot be written,
    every piece falls to this process.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._holder = f"{this_process()} {uuid.uuid4().hex} ".encode()
        self._held: set[Path] = set()
        self._seen: dict[Path, tuple[bytes, float]] = {}
        """What each of the others' claims last said, and since when."""
        self._ended = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="gpuload-claims", daemon=True)

    def __enter__(self) -> Self:
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        for path in self._held.copy():
            self._release(path)
        with Step("closing", self._folder), suppress(OSError, CancelledError):
            if not self.is_any_held():  # Asking clears the claims of killed processes.
                self._folder.rmdir()
        self._heart.join(_LONGEST_PAUSE_S)

    def share(self, names: Sequence[str], is_done: Callable[[str], bool]) -> Iterator[str]:
        """Claim and yield each piece that falls to this process, until the others are all done.

        Store a piece's result where ``is_done`` finds it, in any process, and then ``release`` it.
        Ask for a piece only when you can start on it. One that is released undone goes to another
        process, and never to this one again. It waits only for pieces that are being worked on.
        """
        pending, pauses_s = _own_first(names), _pauses_s()
        while pending:
            busy = []
            for name in pending:
                if is_done(name):
                    continue
                if not self.take(name):
                    busy.append(name)
                elif is_done(name):  # Its holder finished in the meantime.
                    self.release(name)
                else:
                    yield name
            if len(busy) == len(pending):
                pause(next(pauses_s))
            pending = busy

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """Wait for a claim, and hold it for the block."""
        pauses_s = _pauses_s()
        while not self.take(name):
            pause(next(pauses_s))
        try:
            yield
        finally:
            self.release(name)

    def take(self, name: str) -> bool:
        """Claim a piece, unless a live process has it. It does not wait."""
        path = self._path_of(name)
        with Step("writing", path):
            try:
                return self._create(path) or (self._remove_abandoned(path) and self._create(path))
            except OSError:
                return True

    def is_held(self, name: str) -> bool:
        """Whether any process has this piece, as far as can be told without waiting."""
        return self._is_held(self._path_of(name))

    def is_any_held(self) -> bool:
        try:
            return any(map(self._is_held, self._folder.iterdir()))
        except OSError as error:
            return error.errno not in _GONE

    def release(self, name: str) -> None:
        self._release(self._path_of(name))

    def _path_of(self, name: str) -> Path:
        digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
        return self._folder / f"{digest[:32]}.claim"

    def _create(self, path: Path, tries: int = 8) -> bool:
        try:
            with path.open("xb") as file:
                self._held.add(path)
                file.write(self._holder)
        except FileExistsError:
            return False
        except OSError as error:
            if error.errno not in _GONE or not tries:
                raise
            with suppress(FileExistsError):  # A process that leaves may remove it at any time.
                self._folder.mkdir(parents=True)
            return self._create(path, tries - 1)
        self._seen.pop(path, None)
        return True

    def _is_held(self, path: Path) -> bool:
        with suppress(OSError):
            self._remove_abandoned(path)
        return os.path.exists(path)

    def _remove_abandoned(self, path: Path) -> bool:
        """Remove another's claim if its holder is gone, and return whether it was."""
        try:
            said, now = path.read_bytes(), time.monotonic()  # Opening it makes NFS ask its server.
            earlier, since = self._seen.get(path, (None, now))
            if said != earlier:
                self._seen[path] = said, (since := now)
            if now - since > _SILENCE_S or has_ended(said.partition(b" ")[0].decode("latin-1")):
                return self._remove(path, said)
        except OSError as error:
            if error.errno not in _GONE:  # If it was released just now, its result may be there.
                raise
        return False

    def _remove(self, path: Path, said: bytes) -> bool:
        """This is a piece too, or a second process could remove the claim that the first makes."""
        if not self.take(removal := f"removing {path.name}"):
            return False
        try:
            if is_same := path.read_bytes() == said:
                path.unlink()
            return is_same
        finally:
            self.release(removal)

    def _release(self, path: Path) -> None:
        if path in self._held:
            self._held.discard(path)
            with Step("closing", path), suppress(OSError):
                said = path.read_bytes()  # It is empty if the disk was full.
                if not said or said.startswith(self._holder):
                    path.unlink()

    def _beat(self) -> None:
        for beats in count():
            if self._ended.wait(_BEAT_S):
                return
            for path in self._held.copy():
                with suppress(OSError), path.open("r+b", buffering=0) as file:
                    if file.read(len(self._holder)) == self._holder:  # It was not taken over.
                        file.write(b"%d" % beats)


def _own_first(names: Sequence[str]) -> list[str]:
    """Deal the pieces to ``torchrun``'s ranks, so that they seldom reach for the same one.

    A rank that has finished its own goes on with the others', from their far ends.
    """
    try:
        ranks = max(int(os.environ["WORLD_SIZE"]), 1)
        rank = int(os.environ["RANK"]) % ranks
    except (KeyError, ValueError):
        return list(names)
    others = [name for number, name in enumerate(names) if number % ranks != rank]
    return [*names[rank::ranks], *reversed(others)]


def _pauses_s() -> Iterator[float]:
    pause_s = _FIRST_PAUSE_S
    while True:
        yield pause_s
        pause_s = min(1.5 * pause_s, _LONGEST_PAUSE_S)
