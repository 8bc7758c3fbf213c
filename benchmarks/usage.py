"""What a process uses together with all that it has started, as a loader may decode in those."""

import re
import resource
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil

_SAMPLE_S = 0.05
_SAMPLES_A_SEARCH, _SAMPLES_A_COUNT = 5, 40
_RISE = 1.01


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


def peak_memory_bytes(running: Future[Any]) -> int:
    """Return the most memory that this process's family has until ``running`` is done.

    A true count is slow, so between regular ones it is made only when a quick one has risen.
    """
    peak = highest_quick = 0
    for sample in count():
        if sample % _SAMPLES_A_SEARCH == 0:
            processes = family()
        quick = _resident_bytes(processes)
        if quick > _RISE * highest_quick or sample % _SAMPLES_A_COUNT == 0:
            peak, highest_quick = max(peak, memory_bytes()), max(highest_quick, quick)
        if wait([running], _SAMPLE_S).done:
            break
    return peak


def added_memory_bytes(work: Callable[[], object]) -> int:
    """Run ``work``, and return the most that this process's family grew by."""
    idle = memory_bytes()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(work)
        peak = peak_memory_bytes(running)
        running.result()
    return peak - idle


def open_files() -> int:
    total = 0
    for process in family():
        with suppress(psutil.Error):
            total += process.num_fds()
    return total


def _resident_bytes(processes: list[psutil.Process]) -> int:
    """This counts a shared page once for each process that has it."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def _ended_children_s() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
