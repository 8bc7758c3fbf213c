"""Decoding runs ahead by a bounded amount, and leaves no thread behind."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading

import pytest

from gpuload import Clip, VideoLoader
from gpuload._common import watch, workers
from gpuload._common.workers import default_threads
from gpuload.decode.pyav import PyAVBackend
from gpuload.index.store import IndexStore

BEFORE = set()


@pytest.fixture(autouse=True)
def _note_other_threads(monkeypatch):
    gc.collect()  # An earlier test's stalled loop must not be given the longer wait below.
    monkeypatch.setattr(watch, "_GRACE_S", 60)  # A busy machine must not look like a stall.
    BEFORE.update(threading.enumerate())


def our_threads():
    return [thread for thread in threading.enumerate() if thread not in BEFORE]


@pytest.fixture
def loader(case):
    return case.loader([Clip(case.video(), 0, 2)] * 8, num_workers=2)


@pytest.mark.slow
def test_a_whole_epoch_leaves_no_thread(loader):
    running = [bool(our_threads()) for _ in loader]
    assert running == [True] * 7 + [False]
    assert not our_threads()


def test_break_leaves_no_thread(loader):
    for _ in loader:
        assert our_threads()
        break
    assert not our_threads()
    assert len(list(loader)) == 8


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.slow
def test_an_exception_in_the_loop_leaves_no_thread(loader, error):
    def train():
        for _ in loader:
            raise error

    with pytest.raises(error) as caught:  # Holds the traceback, as a debugger would.
        train()
    assert caught.traceback
    assert not our_threads()


def test_an_exception_in_transform_leaves_no_thread(barcodes):
    batches = iter(VideoLoader([barcodes()] * 8, transform=lambda batch: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert not our_threads()


@pytest.mark.slow
def test_close_stops_a_held_iterator_which_then_gives_no_blank_batch(loader):
    with loader:
        batches = iter(loader)
        next(batches)
    assert not our_threads()
    with pytest.raises(RuntimeError, match="closed"):
        next(batches)


@pytest.mark.slow
def test_the_collector_can_end_an_iterator_from_inside_a_worker(case, monkeypatch):
    index = IndexStore.index_of

    def collecting(self, file):
        with self._lock:  # Any allocation can start the collector, under any lock.
            gc.collect()
        return index(self, file)

    loader = case.loader([Clip(case.video(), 0, 0.2)] * 2, num_workers=2)
    cycle = [iter(loader)]
    cycle.append(cycle)
    next(cycle[0])
    monkeypatch.setattr(IndexStore, "index_of", collecting)
    gc.disable()  # Otherwise it might run first in a thread that is only starting.
    try:
        del cycle
        assert len(list(loader)) == 2
    finally:
        gc.enable()
    for thread in our_threads():
        thread.join(timeout=60)
    assert not our_threads()


@pytest.mark.slow
def test_a_loader_can_be_pickled_while_it_runs(loader):
    with loader:
        first = next(iter(loader))
        copy = pickle.loads(pickle.dumps(loader))
    assert next(iter(copy)).video.equal(first.video)


def test_no_workers_means_no_threads(barcodes):
    assert [our_threads() for _ in VideoLoader([barcodes()] * 2, num_workers=0)] == [[], []]


@pytest.mark.parametrize("prefetch", [0, 1, 3])
def test_exactly_prefetch_batches_are_made_ahead(barcodes, monkeypatch, prefetch):
    decoded = threading.Semaphore(0)
    pictures = PyAVBackend.pictures

    def counted(self, task):
        yield from pictures(self, task)
        decoded.release()

    monkeypatch.setattr(PyAVBackend, "pictures", counted)
    clips = [barcodes(frames=1)] * 9
    with VideoLoader(clips, backend="pyav", num_workers=4, prefetch=prefetch) as loader:
        batches = iter(loader)
        next(batches)
        for _ in range(1 + prefetch):
            assert decoded.acquire(timeout=60)
        assert not decoded.acquire(timeout=0.2)


def run_script(body, *arguments):
    command = [
        sys.executable,
        "-c",
        f"import sys, threading, gpuload\n{body}",
        *map(str, arguments),
    ]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGINT")
@pytest.mark.slow
def test_ctrl_c_while_waiting_for_a_batch_leaves_no_thread(barcodes):
    body = """
import signal
gpuload._common.watch._GRACE_S = 60
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    for step, _ in enumerate(gpuload.VideoLoader([sys.argv[1]] * 100_000, batch_size=8)):
        if step == 0:
            print("running", flush=True)
except KeyboardInterrupt:
    print(threading.enumerate()[1:])
"""
    with run_script(body, barcodes()) as process:
        try:
            assert process.stdout.readline() == "running\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "[]\n"
        finally:
            process.kill()


@pytest.mark.slow
def test_a_program_can_end_while_it_holds_an_iterator(barcodes):
    body = "batches = iter(gpuload.VideoLoader([sys.argv[1]] * 1000)); next(batches)"
    with run_script(body, barcodes()) as process:
        try:
            assert process.wait(timeout=60) == 0
        finally:
            process.kill()


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="no affinity")
@pytest.mark.parametrize(
    ("ranks", "quota", "threads"),
    [
        ("1", None, 16),
        ("4", None, 4),
        ("32", None, 1),
        ("1", "max 100000\n", 16),
        ("1", "50000 100000\n", 1),
        ("2", "800000 100000\n", 4),
        ("1", "6400000 100000\n", 16),
    ],
)
def test_ranks_share_the_cores_that_they_may_use(monkeypatch, tmp_path, ranks, quota, threads):
    monkeypatch.setattr(workers, "_CPU_QUOTA", tmp_path / "cpu.max")
    if quota:
        workers._CPU_QUOTA.write_text(quota)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
    assert default_threads() == threads
