"""What a process uses together with all that it has started, as a loader may decode in those."""

import re
import resource
import time
from contextlib import suppress
from pathlib import Path

import psutil


def family(root: int | None = None) -> list[psutil.Process]:
    """Return a process, by default this one, and its living descendants."""
    process = psutil.Process(root)
    return [process, *process.children(recursive=True)]


def cpu_s() -> float:
    """Return the CPU time of this process and its descendants, whether living or ended."""
    while True:
        ended_s, living_s = _ended_children_s(), 0.0
        for process in family()[1:]:
            with suppress(psutil.NoSuchProcess):
                own = process.cpu_times()
                living_s += own.user + own.system + own.children_user + own.children_system
        if _ended_children_s() == ended_s:  # Or else one has just ended, and may have been missed.
            return time.process_time() + ended_s + living_s


def memory_bytes(root: int | None = None) -> int:
    """Return a family's memory, with a shared page counted once, and no file's pages."""
    total = 0
    for process in family(root):
        with suppress(OSError):
            text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            total += 1024 * sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", text)))
    return total


def open_files() -> int:
    total = 0
    for process in family():
        with suppress(psutil.Error):
            total += process.num_fds()
    return total


def _ended_children_s() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
