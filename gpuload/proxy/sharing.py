"""Making the proxies that a set needs, together with any other processes that need them too."""

import math
import os
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path

from gpuload._common.claims import Claims
from gpuload._common.progress import progress
from gpuload._common.watch import POLL_S
from gpuload._common.workers import Workers
from gpuload.clips.errors import ClipError
from gpuload.decode.choices import BackendOption
from gpuload.index.store import IndexStore
from gpuload.proxy.building import SCRATCH, Builder, Task
from gpuload.proxy.catalogue import Record
from gpuload.proxy.cores import Cores
from gpuload.proxy.decoders import Decoders
from gpuload.proxy.forecast import Forecast
from gpuload.proxy.journals import WORK
from gpuload.proxy.survey import Survey
from gpuload.proxy.verdicts import Verdicts, has_fellow_ranks
from gpuload.sources.locations import Url

_FETCHED_AHEAD = 3
"""So many more remote sources than there are cores are in hand, so that no core waits for one."""


class Sharing:
    """Whichever process claims a source first makes its proxy, or finds that it cannot be made."""

    def __init__(
        self,
        found: Survey,
        claims: Claims,
        cores: Cores,
        store: IndexStore,
        backend: BackendOption,
        say: Callable[[str], None],
    ) -> None:
        self._found, self._claims, self._cores = found, claims, cores
        self._directory = found.catalogue.directory
        self._decoders = Decoders(backend if found.needed else "pyav", cores.most)
        self._builder = Builder(found.catalogue, store, found.recipe, self._decoders)
        self._verdicts = Verdicts(self._directory / WORK / "verdicts", found.recipe)
        self._forecast = Forecast(found, say)
        self._running: dict[Future[Record | ClipError], str] = {}
        self._weights = weights = self._forecast.weights
        self._order = sorted(weights, key=lambda source: -weights[source])
        self._order += sorted(found.unreached) if has_fellow_ranks() else []
        speaks = os.environ.get("LOCAL_RANK", "0") == "0"  # One rank will do for a terminal.
        if weights and speaks:
            self._forecast.announce(store, cores.count)
        delay_s = 0 if speaks else math.inf
        self._bar = progress(self._order, "Caching", "video", delay_s=delay_s)
        self._bar.bar_format = "{l_bar}{bar}| {n:.0f}/{total} [{elapsed}<{remaining}]"

    def run(self) -> None:
        """Move each of ``found.needed`` to ``found.ready`` or to ``found.errors``."""
        found, cores = self._found, self._cores
        is_remote = any(isinstance(found.sources[source].path, Url) for source in found.needed)
        ahead = _FETCHED_AHEAD * is_remote
        workers = Workers(cores.most + ahead, cores.watch)
        try:
            (self._directory / SCRATCH).mkdir(exist_ok=True)
            for source in self._claims.share(self._order, self._is_done):
                self._verdicts.withdraw(source)
                if source in found.needed:
                    self._running[workers.queue(partial(self._build, self._task(source)))] = source
                else:
                    self._give_up(source, found.errors[source])
                    self._bar.update()
                while len(self._running) >= cores.count + ahead:
                    self._collect(POLL_S)
            while self._running:
                self._collect(POLL_S)
        finally:
            workers.stop()
            cores.stop()
            self._decoders.release()
            self._bar.close()
        self._decoders.announce()

    def _task(self, source: str) -> Task:
        found = self._found
        if (old := found.catalogue.by_source.get(source)) is None:
            raise OSError(
                f"{self._directory} was emptied or changed by another program while its proxies "
                "were made. Run this again."
            )
        cores = self._cores.for_one_of(len(self._weights))
        return Task(found.sources[source], found.needed[source], old, cores, self._bar.update)

    def _build(self, task: Task) -> Record | ClipError:
        outcome = self._builder.build(task)
        if isinstance(outcome, ClipError):
            self._give_up(task.wanted.source, outcome)
        else:
            self._claims.release(task.wanted.source)
        return outcome

    def _give_up(self, source: str, error: ClipError) -> None:
        self._verdicts.give(source, error.reason)
        self._claims.release(source)

    def _collect(self, timeout_s: float) -> None:
        """Take in what this process's threads have finished, or raise what has stopped one."""
        self._cores.recount()
        for future in wait(self._running, timeout_s, FIRST_COMPLETED).done:
            source = self._running.pop(future)
            has_failed = future.exception() or isinstance(future.result(), ClipError)
            if has_failed and self._is_made(source):  # This process was taken for dead.
                continue
            self._found.settle(source, outcome := future.result())
            if isinstance(outcome, Record):
                self._forecast.add(source, outcome.proxy_bytes or 0)

    def _is_done(self, source: str) -> bool:
        """Whether another process has settled it."""
        self._collect(0)
        found = self._found
        if not self._is_made(source) and (source in found.needed or source in found.unreached):
            if (reason := self._verdicts.heed(source)) is None:
                return False
            found.settle(source, ClipError(found.sources[source], reason))
        self._bar.update()
        return True

    def _is_made(self, source: str) -> bool:
        """With many ranks, the journals take a while to read, so that waits for a sign."""
        found = self._found
        found.judge([source])
        record = found.catalogue.by_source.get(source)
        if record and source not in found.ready and _is_there(self._directory / record.proxy):
            found.catalogue.refresh()
            found.judge([source])
        return source in found.ready


def _is_there(proxy: Path) -> bool:
    """NFS remembers a file's absence and size, until its folder and then the file are opened."""
    with suppress(OSError):
        os.scandir(proxy.parent).close()
        os.close(os.open(proxy, os.O_RDONLY))
        return True
    return False
