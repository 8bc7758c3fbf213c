"""A loader that is ahead keeps off the loop's core, and one that is not has every core."""

import os
import threading
import time

import psutil
import pytest
from helpers.processes import PATIENCE_S

from gpuload import Clip, VideoLoader
from gpuload._common.workers import Workers
from gpuload.loader.loop_core import LoopCore
from gpuload.offload import pool

CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="needs Linux and two cores")


def test_helpers_keep_off_whichever_core_the_loop_is_on():
    with Workers(1) as workers:
        core, own_cores = LoopCore(workers.watch.helper_ids), lambda: os.sched_getaffinity(0)
        assert workers.submit(own_cores)() == CORES
        try:
            for number in sorted(CORES)[:2]:
                os.sched_setaffinity(0, {number})
                core.reserve()
                assert workers.submit(own_cores)() == CORES - {number}
        finally:
            os.sched_setaffinity(0, CORES)
        core.share()
        assert workers.submit(own_cores)() == CORES


@pytest.fixture
def helpers_core_counts(monkeypatch):
    """Return a function that counts the cores of a loader's threads and of its one process."""
    monkeypatch.setattr(pool, "_LEAST_PACKETS", 0)
    monkeypatch.setattr(pool, "_PATIENCE_S", PATIENCE_S)
    others = {*threading.enumerate(), *psutil.Process().children()}

    def count():
        threads = [own.native_id for own in set(threading.enumerate()) - others]
        (process,) = set(psutil.Process().children()) - others
        return {len(os.sched_getaffinity(own)) for own in [*threads, process.pid]}

    return count


def endless(video, prefetch):
    options = {"batch_size": 1, "num_workers": 1, "backend": "pyav", "device": "cpu"}
    return VideoLoader([Clip(video, 0, 0.2)] * 1000, prefetch=prefetch, **options)


def test_a_loader_gives_up_the_core_only_while_it_is_ahead(
    barcodes, monkeypatch, helpers_core_counts
):
    may_decode, decode = threading.Event(), pool.DecodingProcesses.decode

    def held_back(*arguments):
        may_decode.wait(PATIENCE_S)
        return decode(*arguments)

    monkeypatch.setattr(pool.DecodingProcesses, "decode", held_back)
    may_decode.set()
    with endless(barcodes(), prefetch=3) as loader:
        batches = iter(loader)
        next(batches)
        assert helpers_core_counts() == {len(CORES)}
        while helpers_core_counts() != {len(CORES) - 1}:
            time.sleep(0.02)  # This lets the loader get ahead.
            next(batches)
        may_decode.clear()
        next(batches)
        next(batches)
        assert helpers_core_counts() == {len(CORES)}
        assert os.sched_getaffinity(0) == CORES
        may_decode.set()


def test_a_loader_that_makes_nothing_ahead_has_every_core(barcodes, helpers_core_counts):
    with endless(barcodes(), prefetch=0) as loader:
        for _ in zip(range(4), loader, strict=False):
            assert helpers_core_counts() == {len(CORES)}
            time.sleep(0.02)
