"""A stall raises in time and holds nothing up, and work that is only slow goes on."""

import errno
import gc
import os
import signal
import threading
import time

import numpy as np
import pytest
from helpers.cli import refuse

from faults.failing import delivered, loader_of
from gpuload import ArrayLoader, ClipSet
from gpuload._common import watch
from gpuload.decode.pyav import PyAVBackend
from gpuload.loader.video import decoding
from gpuload.sources import local_files, retries

SHORT_S = 0.2


@pytest.fixture(autouse=True)
def _quick_watch(monkeypatch):
    monkeypatch.setattr(watch, "POLL_S", 0.02)
    monkeypatch.setattr(watch, "_GRACE_S", 0.02)


@pytest.fixture
def paths(copy):
    return [copy("a.mp4"), copy("b.ts", "h264.ts"), copy("c.mp4")]


def impatient(paths, **options):
    """It writes no index, which could take a busy machine longer than its time-out."""
    return loader_of(paths, timeout_s=SHORT_S, index_dir=False, **options)


def times_out(name, verb="reading"):
    return pytest.raises(TimeoutError, match=f"{name}: {verb} it .* timeout_s=0.2 seconds")


def await_stall(fault):
    while not fault.hits:
        time.sleep(0.005)


@pytest.mark.parametrize(("call", "workers"), [("stat", 2), ("open", 0), ("read", 2), ("close", 0)])
def test_a_stall_is_named_and_is_no_bad_clip(fault, paths, call, workers):
    loader = impatient(paths, on_error="skip", num_workers=workers)
    for use in (len, list):
        fault.set(call, "b.ts", stalls=True)
        with times_out("b.ts", "closing" if call == "close" else "reading"):
            use(loader)
        fault.clear()
        assert delivered(loader) == [0, 1, 2]


def test_a_stalled_folder_of_indexes_is_named(fault, paths, tmp_path):
    fault.set("open", tmp_path / "indexes", stalls=True)
    with times_out("indexes/.*", "writing"):
        len(loader_of(paths, timeout_s=SHORT_S))


def test_failed_tries_are_no_progress(fault, paths, monkeypatch):
    monkeypatch.setattr(retries, "_PAUSES_S", [0.01] * 10_000)
    fault.set("read", "b.ts", errno.EIO)
    with times_out("b.ts"):
        len(impatient(paths))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stalled_array_is_named(fault, tmp_path, workers):
    np.save(tmp_path / "a.npy", np.zeros((4, 3)))
    loader = ArrayLoader([tmp_path / "a.npy"], timeout_s=SHORT_S, num_workers=workers)
    for use in (len, list):
        fault.set("read", "a.npy", stalls=True)
        with times_out("a.npy"):
            use(loader)
        fault.clear()
        assert delivered(loader) == [0]


def test_a_stalled_decoder_is_named(paths, monkeypatch):
    freed = threading.Event()
    monkeypatch.setattr(PyAVBackend, "pictures", lambda *_: freed.wait(60))
    with times_out("a.mp4", "decoding"):
        list(impatient(paths[:1], on_error="skip"))
    freed.set()


def test_a_long_span_has_time_to_reach_its_first_frame(paths, monkeypatch):
    pictures = PyAVBackend.pictures
    monkeypatch.setattr(decoding, "_PIXELS_A_SECOND", 100)  # So it is long.
    monkeypatch.setattr(PyAVBackend, "pictures", lambda *own: time.sleep(0.4) or pictures(*own))
    assert delivered(impatient(paths[:1])) == [0]


def test_slow_storage_is_no_stall(fault, paths, monkeypatch):
    """Indexing takes longer than the time-out, and so does the clip's one large read."""
    monkeypatch.setattr(local_files, "_MOST_BYTES", 64)
    loader = impatient(paths[:1], num_frames=None)
    for use in (len, list):
        fault.set("read", "a.mp4", times=30, delay_s=0.01)
        assert use(loader)
        assert fault.hits == 30


def test_a_slow_loop_with_a_full_queue_is_no_stall(paths):
    batches = iter(impatient(paths, prefetch=1))
    next(batches)
    time.sleep(2 * SHORT_S)
    assert delivered(batches) == [1, 2]


@pytest.mark.parametrize("ending", ["break", "close", "collect"])
def test_ending_a_loop_leaves_a_stalled_read_behind(fault, paths, ending):
    loader = loader_of(paths, timeout_s=None, num_workers=2)
    len(loader)
    fault.set("read", "b.ts", stalls=True)
    held = [iter(loader)]
    next(held[0])
    await_stall(fault)
    if ending == "close":
        loader.close()
    elif ending == "collect":
        held.append(held)
    del held
    gc.collect()
    while len(watch.watched_threads()) > 1:  # All the others end, though some waited for it.
        time.sleep(0.005)
    fault.clear()
    assert delivered(loader) == [0, 1, 2]


def interrupt_when_struck(fault):
    threading.Thread(
        target=lambda: await_stall(fault) or os.kill(os.getpid(), signal.SIGINT)
    ).start()


@pytest.mark.parametrize("workers", [0, 2])
def test_one_ctrl_c_gets_through(fault, paths, workers):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    loader = loader_of(paths, timeout_s=None, on_error="skip", num_workers=workers)
    for use in (len, list):
        fault.set("read", "b.ts", after=1, stalls=True)  # FFmpeg is reading by then.
        interrupt_when_struck(fault)
        with pytest.raises(KeyboardInterrupt):
            use(loader)
        fault.clear()
        assert delivered(loader) == [0, 1, 2]


@pytest.mark.parametrize("opens", range(5))
def test_one_ctrl_c_stops_a_cache(fault, paths, tmp_path, opens):
    """A source is opened for its stamp, twice for its index, and twice to be fetched."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    clips = ClipSet(paths[1:2])
    fault.set("open", paths[1], after=opens, stalls=True)
    interrupt_when_struck(fault)
    with pytest.raises(KeyboardInterrupt):
        clips.cache(tmp_path / "cache", short_side=16)
    fault.clear()
    assert len(clips.cache(tmp_path / "cache", short_side=16)) == 1


def test_one_ctrl_c_stops_a_cache_whose_encoder_has_stalled(fault, paths, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    fault.set("open", tmp_path / "cache/.partial/", stalls=True)
    interrupt_when_struck(fault)
    with pytest.raises(KeyboardInterrupt):
        ClipSet(paths[:1]).cache(tmp_path / "cache", short_side=16)


@pytest.mark.parametrize("command", ["inspect", "preview", "train"])
def test_commands_take_a_time_out(fault, copy, tmp_path, command):
    for name in ("hop/a.mp4", "hop/b.mp4", "spin/c.mp4", "spin/d.mp4"):
        copy(name)
    fault.set("read", ".mp4", stalls=True)
    output = [] if command == "inspect" else ["-o", tmp_path / "out.png"]
    saying = r"\.mp4: reading it .* --timeout-s 0.2 seconds"
    refuse(command, tmp_path / "videos", *output, "--timeout-s", SHORT_S, saying=saying)
