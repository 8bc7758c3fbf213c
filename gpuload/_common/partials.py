"""The names of files that are still being written, and clearing those that a kill has left.

A name says which process writes it. No lock does, as many shared file systems keep their locks to
one machine, where another's live writer would pass for a dead one.
"""

import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

_NAME = re.compile(
    r"\.(?:(?P<target>.*)\.gpuload-(?P<machine>[0-9a-f]{0,16})-(?P<pid>\d{1,9})-)?"
    r"[0-9a-f]{32}\.partial",
    re.DOTALL,
)
"""The first release wrote only the random part."""
_TARGET_LETTERS = 32
_ABANDONED_AFTER_S = 24 * 3600
"""This is for a writer that cannot be asked after. No write pauses for so long."""


def partial_name(target: Path) -> str:
    return f".{target.name[:_TARGET_LETTERS]}.gpuload-{this_process()}-{uuid.uuid4().hex}.partial"


def this_process() -> str:
    return f"{_this_machine()}-{os.getpid()}"


def has_ended(process: str) -> bool:
    """Whether what ``this_process`` once named is known to be gone. Only its machine can tell."""
    named = re.fullmatch(r"([0-9a-f]{16})-(\d{1,9})", process)
    return bool(named and named[1] == _this_machine() and not _is_running(int(named[2])))


@lru_cache(maxsize=4096)
def clear_abandoned(folder: Path) -> None:
    """Remove the partial files whose writers are gone. A process lists each folder only once."""
    _clear(folder, _is_abandoned)


def clear_partials_of(target: Path) -> None:
    """Remove the partial files of ``target``, for a caller whose lock keeps other writers out."""
    names = (target.name[:_TARGET_LETTERS], None)
    _clear(target.parent, lambda name, _: name["target"] in names)


def clear_scratch(folder: Path, is_in_use: Callable[[], bool]) -> None:
    """Remove a folder's partial files, whoever left them, unless it turns out to be in use.

    That is asked after each file has been seen, so no new writer's file can slip in between.
    """
    _clear(folder, lambda name, entry: _is_abandoned(name, entry) or not is_in_use())


def _is_abandoned(name: re.Match[str], entry: os.DirEntry[str]) -> bool:
    if name["machine"] and name["machine"] == _this_machine():
        return not _is_running(int(name["pid"]))
    return time.time() - entry.stat().st_mtime > _ABANDONED_AFTER_S


def _clear(folder: Path, is_left_over: Callable[[re.Match[str], os.DirEntry[str]], bool]) -> None:
    """What cannot be listed or removed is left, as no write should fail for it."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if name := _NAME.fullmatch(entry.name):
                with suppress(OSError):
                    if not entry.is_symlink() and is_left_over(name, entry):
                        (shutil.rmtree if entry.is_dir() else os.unlink)(entry)


@cache
def _this_machine() -> str:
    """Name the processes that share this one's ids, or return "" if the system does not say."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        container = os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""
    return hashlib.sha256((boot + container).encode()).hexdigest()[:16]


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # Signal 0 only asks.
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    with suppress(OSError):  # A process that was killed stays listed until its parent asks for it.
        return not Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
    return True
