"""Decoding in processes gives what threads give, survives their loss, and leaves nothing behind."""

import gc
import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest
import torch
from helpers.paths import CORPUS
from helpers.processes import PATIENCE_S
from helpers.programs import PROGRAMS
from helpers.videos import footage, numbers, remux, resized, ruin

from gpuload import Clip, ClipError, VideoLoader
from gpuload.decode.base import HostBackend
from gpuload.offload import pool

pytestmark = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs Linux")
every_backend = pytest.mark.parametrize(
    "backend", ["pyav", pytest.param("decord", marks=pytest.mark.needs("decord"))]
)


@pytest.fixture(autouse=True)
def _every_task_goes_to_a_process(monkeypatch):
    monkeypatch.setattr(pool, "_LEAST_PACKETS", 0)
    monkeypatch.setattr(pool, "_PATIENCE_S", PATIENCE_S)


@pytest.fixture
def in_threads(monkeypatch):
    """The cuts that were decoded in this process."""
    cuts, decode = [], HostBackend.decode

    def noted(backend, tasks):
        cuts.extend(task.cut for task in tasks)
        return decode(backend, tasks)

    monkeypatch.setattr(HostBackend, "decode", noted)
    return cuts


def decoding_processes():
    children = psutil.Process().children()
    ended = [child for child in children if child.status() == psutil.STATUS_ZOMBIE]
    return [c for c in children if c not in ended and "boot.py" in " ".join(c.cmdline())]


def one_at_a_time(video, count, **options):
    """With nothing decoded ahead, the process is idle whenever the test holds a batch."""
    clips = [Clip(video, start / 10, (start + 3) / 10) for start in range(count)]
    options = {"backend": "pyav", "device": "cpu", "num_workers": 1} | options
    return VideoLoader(clips, batch_size=1, prefetch=0, **options)


def assert_same_without_processes(clips, **options):
    """Return the batches."""
    alone = list(VideoLoader(clips, device="cpu", num_workers=0, **options))
    batches = list(VideoLoader(clips, device="cpu", num_workers=1, **options))
    for batch, expected in zip(batches, alone, strict=True):
        assert torch.equal(batch.video, expected.video)
        assert torch.equal(batch.mask, expected.mask)
        assert list(map(str, batch.errors)) == list(map(str, expected.errors))
    return batches


@every_backend
@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"fps": 40, "size": 400, "flip": 0.5}, id="more than one tray"),
        pytest.param(
            {"num_frames": 8, "stride": 3, "fill": "wrap", "short_side": 300, "size": 288}
            | {"views": (3, 3), "layout": "BCTHW"},
            id="views",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"chunk_frames": 5, "size": 64, "crop": "random"}, id="chunks", marks=pytest.mark.slow
        ),
    ],
)
def test_a_process_gives_the_pixels_that_a_thread_gives(backend, options, in_threads):
    clips = [Clip(footage("bikes.mp4"), *span) for span in [(0, 1.5), (1, 1.4), (4, 4.5)]]
    options = options | {"backend": backend, "batch_size": 3, "device": "cpu"}
    expected = list(VideoLoader(clips, num_workers=0, **options))
    assert in_threads
    in_threads.clear()
    batches = list(VideoLoader(clips, num_workers=1, **options))
    assert not in_threads
    for batch, alone in zip(batches, expected, strict=True):
        assert torch.equal(batch.video, alone.video)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Skipping", "ignore:.*max_frames")
def test_awkward_and_broken_files_come_out_as_in_a_thread(tmp_path, barcodes, caplog):
    paths = [path for path in sorted(CORPUS.iterdir()) if path.suffix not in (".json", ".md")]
    paths += [resized(tmp_path, "vp9"), remux(barcodes(), tmp_path / "ruined.mp4", ruin)]
    caplog.set_level(logging.INFO, "gpuload")
    options = {"max_frames": 40, "batch_size": 1, "on_error": "skip", "max_error_share": 1.0}
    batches = assert_same_without_processes(list(map(Clip, paths)), **options)
    assert "ruined.mp4" in str(batches[-1].errors[0])
    assert "decoding process" not in caplog.text


@pytest.mark.parametrize(("steps", "processes"), [(3, 0), (50, 1)])
def test_only_a_long_epoch_starts_processes(barcodes, monkeypatch, steps, processes):
    monkeypatch.setattr(pool, "_LEAST_PACKETS", 100)
    with one_at_a_time(barcodes(), steps) as loader:
        batches = iter(loader)
        next(batches)
        assert len(decoding_processes()) == processes


def test_threads_that_take_turns_share_one_process(barcodes):
    loader = one_at_a_time(barcodes(), 9, num_workers=8)
    assert len({process.pid for _ in loader for process in decoding_processes()}) == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_process_alone(barcodes):
    loader = one_at_a_time(barcodes(), 3)
    batches = iter(loader)
    next(batches)
    before = decoding_processes()
    if not (child := os.fork()):
        loader.close()
        batches.close()
        gc.collect()
        os._exit(0)
    os.waitpid(child, 0)
    assert numbers(next(batches)) == [[1, 2, 3]]
    assert decoding_processes() == before != []
    loader.close()


def test_a_killed_process_is_replaced_and_no_frame_is_lost(barcodes, caplog):
    seen, pids = [], set()
    for number, batch in enumerate(one_at_a_time(barcodes(), 5)):
        seen += numbers(batch)
        pids.update(process.pid for process in decoding_processes())
        if number == 0:
            decoding_processes()[0].kill()
    assert seen == [[n, n + 1, n + 2] for n in range(5)]
    assert len(pids) == 2
    assert not caplog.records


@contextmanager
def signalled_between_trays(monkeypatch, number):
    """Send a signal to the first process, when it has handed over a part of its first task."""
    send, sent = pool.DecodingProcess._send, []

    def sending(process, message):
        if message is None and not sent:
            sent.append(number)
            (own,) = decoding_processes()
            own.rlimit(psutil.RLIMIT_CORE, (0, 0))
            own.send_signal(number)
        send(process, message)

    monkeypatch.setattr(pool.DecodingProcess, "_send", sending)
    yield
    assert sent


def whole(video, **options):
    options = {"backend": "pyav", "device": "cpu", "short_side": 288, "num_workers": 1} | options
    return VideoLoader([Clip(video)], batch_size=1, **options)


def test_a_process_that_is_killed_in_a_task_loses_no_frame(barcodes, monkeypatch):
    with signalled_between_trays(monkeypatch, signal.SIGKILL):
        (batch,) = whole(barcodes())
    assert numbers(batch) == [list(range(60))]


def test_a_crash_is_blamed_on_the_file_and_is_not_repeated_in_the_loop(barcodes, monkeypatch):
    with (
        signalled_between_trays(monkeypatch, signal.SIGSEGV),
        pytest.raises(ClipError, match=f"{barcodes().name}.*pyav crashed on it"),
    ):
        list(whole(barcodes()))


def test_rows_that_shared_a_crash_are_tried_again_in_a_process(barcodes, monkeypatch, in_threads):
    end = pool.DecodingProcesses._end

    def ending(processes, process):
        processes._patience_s = 0  # This is its value outside the tests.
        end(processes, process)

    monkeypatch.setattr(pool.DecodingProcesses, "_end", ending)
    options = {"backend": "pyav", "device": "cpu", "short_side": 288, "num_workers": 1}
    with signalled_between_trays(monkeypatch, signal.SIGSEGV):
        (batch,) = VideoLoader([Clip(barcodes())] * 2, batch_size=2, **options)
    assert numbers(batch) == [list(range(60))] * 2
    assert not in_threads


@pytest.mark.slow
def test_a_process_that_stalls_times_out_and_is_ended(barcodes, monkeypatch):
    loader = whole(barcodes(), timeout_s=3)
    with (
        signalled_between_trays(monkeypatch, signal.SIGSTOP),
        pytest.raises(TimeoutError, match=f"{barcodes().name}: decoding"),
    ):
        list(loader)
    assert not decoding_processes()


@pytest.mark.parametrize("executable", ["/no/such/python", "/bin/false"])
def test_threads_take_over_where_no_process_can_start(barcodes, monkeypatch, caplog, executable):
    monkeypatch.setattr(sys, "executable", executable)
    seen = [row for batch in one_at_a_time(barcodes(), 6) for row in numbers(batch)]
    assert seen == [[n, n + 1, n + 2] for n in range(6)]
    (warning,) = caplog.records
    assert "no more decoding processes" in warning.message


def open_files():
    gc.collect()
    return len(os.listdir("/proc/self/fd"))


def test_processes_leave_the_program_most_of_its_open_files(barcodes):
    clips = [Clip(barcodes(), start / 10, (start + 1) / 10) for start in range(24)]
    loader = VideoLoader(clips, batch_size=1, num_workers=4, backend="pyav", device="cpu")
    len(loader)
    this = psutil.Process()
    limits = this.rlimit(psutil.RLIMIT_NOFILE)
    this.rlimit(psutil.RLIMIT_NOFILE, (open_files() + 22, limits[1]))
    seen = []
    try:
        for batch in loader:
            with ExitStack() as files:
                for _ in range(14):
                    files.enter_context(open(os.devnull))
            seen += numbers(batch)
    finally:
        this.rlimit(psutil.RLIMIT_NOFILE, limits)
    assert seen == [[n] for n in range(24)]


@pytest.mark.parametrize("ending", ["last batch", "close"])
def test_nothing_outlives_the_loop(barcodes, ending):
    loader = one_at_a_time(barcodes(), 2)
    len(loader)
    before = open_files()
    batches = iter(loader)
    kept = next(batches)
    (process,) = decoding_processes()
    next(batches) if ending == "last batch" else loader.close()
    assert not psutil.pid_exists(process.pid)
    del batches
    assert open_files() == before
    assert not any("memfd:gpuload" in own.path for own in psutil.Process().memory_maps())
    assert numbers(kept) == [[0, 1, 2]]


@pytest.mark.slow
def test_an_unguarded_script_runs_once_and_its_processes_die_with_it(barcodes):
    command = [sys.executable, PROGRAMS / "unguarded.py", barcodes()]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as script:
        try:
            assert script.stdout.readline() == "started\n"
            process = psutil.Process(int(script.stdout.readline()))
            mapped = " ".join(own.path for own in process.memory_maps())
            process.suspend()  # So it cannot end of its own accord.
        finally:
            script.kill()
        assert "libavcodec" in mapped
        assert "libtorch" not in mapped
        assert "/dev/shm" not in mapped
        deadline = time.monotonic() + PATIENCE_S
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)
        assert script.stderr.read() == ""
