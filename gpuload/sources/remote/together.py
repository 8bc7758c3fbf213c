"""Making several requests in the time of one."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack
from typing import TypeVar
from weakref import WeakSet

from gpuload._common.watch import POLL_S, Step, this_worker
from gpuload._common.workers import Workers
from gpuload.sources.locations import Url
from gpuload.sources.remote import REQUESTS_IN_FLIGHT

T = TypeVar("T")

_SHARED_THREADS = 128
_LEAST_THREADS = 2

_at_work: WeakSet[Workers] = WeakSet()
"""Many threads may call at once, and each then gets fewer threads of its own."""


def together(url: Url, tasks: Sequence[Callable[[], T]]) -> list[T]:
    """Return the results in order, or raise the first error. Their progress is the caller's."""
    if len(tasks) < 2:
        return [task() for task in tasks]
    caller = this_worker()
    results = []
    share = max(_SHARED_THREADS // (len(_at_work) + 1), _LEAST_THREADS)
    with Workers(min(len(tasks), REQUESTS_IN_FLIGHT, share)) as workers, ExitStack() as stack:
        _at_work.add(workers)
        stack.callback(_at_work.discard, workers)
        for future in [workers.queue(task) for task in tasks]:
            beats = workers.watch.beats
            with Step("reading", url) as step:
                while not wait([future], POLL_S).done:
                    if caller and caller.watch.stopping.is_set():
                        raise CancelledError
                    if beats != (beats := workers.watch.beats):
                        step.note_progress()
            results.append(future.result())
    return results
