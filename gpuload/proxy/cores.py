"""How many of a machine's cores one rank may use for making proxies."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from gpuload._common.claims import Claims
from gpuload._common.watch import POLL_S, Watch
from gpuload._common.workers import Workers, default_threads, usable_cores

_ARRIVAL_S = 3.0
"""For so long a rank leaves their cores to the others, which may be about to arrive."""


class Cores:
    """The ranks that are building share the cores, as many scripts cache on one rank alone."""

    def __init__(self, claims: Claims, num_workers: int | None) -> None:
        self.count = default_threads() if num_workers is None else max(num_workers, 1)
        self.most = usable_cores() if num_workers is None else self.count
        self.watch = Watch()
        self._claims = claims
        self._recount_at_s = time.monotonic() + _ARRIVAL_S if self.count < self.most else None
        self._in_use = 0
        self._freed = threading.Condition()
        self._decoders: dict[int, Workers] = {}
        if "LOCAL_WORLD_SIZE" in os.environ:
            claims.take(_presence_of(os.environ.get("LOCAL_RANK")))

    def recount(self) -> None:
        if self._recount_at_s and time.monotonic() >= self._recount_at_s:
            ranks = range(int(os.environ["LOCAL_WORLD_SIZE"]))
            present = sum(self._claims.is_held(_presence_of(rank)) for rank in ranks)
            self.count = max(self.most // max(present, 1), 1)
            self._recount_at_s = time.monotonic() + _ARRIVAL_S

    @contextmanager
    def for_one_of(self, files: int) -> Iterator[tuple[Workers, int]]:
        """Each file has a thread to encode it. With few files, each keeps more decoders busy."""
        with self._freed:
            while self._in_use >= (count := self.count):
                if self.watch.stopping.is_set():
                    raise CancelledError
                self._freed.wait(POLL_S)
            self._in_use += 1
            decoders = self._decoders.setdefault(count, Workers(count, self.watch))
        try:
            yield decoders, count // min(files, count)
        finally:
            with self._freed:
                self._in_use -= 1
                self._freed.notify()

    def stop(self) -> None:
        for decoders in list(self._decoders.values()):
            decoders.stop()


def _presence_of(local_rank: object) -> str:
    return f"rank {local_rank} of {socket.gethostname()}"
