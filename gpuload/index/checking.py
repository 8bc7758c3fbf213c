"""Asking for the versions of many files: one question for each, or fewer."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from gpuload._common.errors import StorageError
from gpuload._common.watch import Watch
from gpuload._common.workers import Workers
from gpuload.index.names import Name
from gpuload.index.pictures import version_of_pictures
from gpuload.sources.archives.finding import forget_answers
from gpuload.sources.files import version_of
from gpuload.sources.locations import Url
from gpuload.sources.remote.listings import listed_versions
from gpuload.sources.versions import Version

_BLOCK_FILES = 2048
_FIRST_FILES = 32
_IN_FLIGHT = 64
_SLOW_S = 200e-6
"""Storage that takes longer for a file is asked by many threads. Else they only cost time."""

Answer = Version | Exception


def versions_of(
    paths: Sequence[Name], timeout_s: float | None, pictures: Collection[Name] = ()
) -> Iterator[Answer]:
    """Yield each file's version or error, up to the first failure of the storage itself.

    Those that are among ``pictures`` are folders of them.

    No thread is at work between two blocks, as it would wait for the GIL after every ``stat``.
    """
    forget_answers()
    with Workers(_IN_FLIGHT, Watch(timeout_s)) as workers:
        urls = [path for path in paths if isinstance(path, Url)]
        listed = workers.call(partial(listed_versions, urls)) if urls else {}
        ask = partial(_ask, listed, pictures)
        start, count, is_slow = 0, _BLOCK_FILES if urls else _FIRST_FILES, bool(urls)
        while block := paths[start : start + count]:
            if is_slow:
                answers = _ask_together(ask, block, workers)
            else:
                answers, waited_s = workers.call(partial(ask, block))
                is_slow = waited_s > _SLOW_S * len(block)
            yield from answers
            if isinstance(answers[-1], StorageError):
                return
            start, count = start + count, min(4 * count, _BLOCK_FILES)


def _ask_together(
    ask: Callable[[Sequence[Name]], tuple[list[Answer], float]],
    paths: Sequence[Name],
    workers: Workers,
) -> list[Answer]:
    size = -(-len(paths) // (4 * _IN_FLIGHT))
    parts = (paths[start : start + size] for start in range(0, len(paths), size))
    answers: list[Answer] = []
    for wait in workers.run_ahead(ask, parts):
        answers += wait()[0]
        if isinstance(answers[-1], StorageError):
            break
    return answers


def _ask(
    listed: Mapping[Any, Version], pictures: Collection[Name], paths: Sequence[Name]
) -> tuple[list[Answer], float]:
    """Return the answers, and for how long this thread waited for them."""
    start_s = time.perf_counter() - time.thread_time()
    answers: list[Answer] = []
    for path in paths:
        ask = version_of_pictures if pictures and path in pictures else version_of
        try:
            answers.append((listed.get(path) if listed else None) or ask(path))
        except Exception as error:
            answers.append(error)
            if isinstance(error, StorageError):
                break
    return answers, time.perf_counter() - time.thread_time() - start_s
