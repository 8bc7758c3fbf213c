"""Fetching overlaps with decoding, and holds a bounded number of bytes."""

import shutil
import threading

import numpy as np
import pytest
from helpers.videos import FPS, GOP, numbers, record

from gpuload import VideoLoader
from gpuload._common import watch
from gpuload.decode.pyav import PyAVBackend
from gpuload.fetch import read_ahead, requests
from gpuload.fetch.cuts import whole_cut
from gpuload.fetch.packets import fetch
from gpuload.fetch.types import RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.build import build_index
from gpuload.index.types import VideoFile
from gpuload.sources.local_files import LocalFile

CLIPS = 12


@pytest.fixture
def loader(barcodes, tmp_path):
    """Each clip is a file, which takes one read. They are all in one batch."""
    paths = [shutil.copy(barcodes(), tmp_path / f"{number}.mp4") for number in range(CLIPS)]
    with VideoLoader(paths, batch_size=CLIPS, backend="pyav", num_workers=1) as made:
        len(made)
        yield made


def count_reads(monkeypatch):
    done, read_into = threading.Semaphore(0), LocalFile.read_into

    def counted(source, *place):
        count = read_into(source, *place)
        done.release()
        return count

    monkeypatch.setattr(LocalFile, "read_into", counted)
    return done


@pytest.mark.parametrize(("room_in_clips", "ahead"), [(0.1, 1), (3.5, 4), (100, CLIPS - 1)])
def test_a_busy_decoder_has_clips_read_for_it_up_to_the_limit(
    loader, barcodes, monkeypatch, room_in_clips, ahead
):
    room = room_in_clips * build_index(barcodes()).sizes.sum()
    monkeypatch.setattr(read_ahead, "_BYTES_A_THREAD", room)
    reads, pictures, seen = count_reads(monkeypatch), PyAVBackend.pictures, []

    def busy_with_the_first(backend, task):
        if not seen:
            seen.extend(reads.acquire(timeout=30) for _ in range(1 + ahead))
            seen.append(reads.acquire(timeout=0.2))
        return pictures(backend, task)

    monkeypatch.setattr(PyAVBackend, "pictures", busy_with_the_first)
    assert numbers(*loader) == [list(range(60))] * CLIPS
    assert seen == [True] * (1 + ahead) + [False]


def test_a_stalled_read_does_not_hold_up_the_decoding_of_earlier_clips(loader, monkeypatch):
    decoded, waits = threading.Semaphore(0), []
    pictures, read_into = PyAVBackend.pictures, LocalFile.read_into

    def counted(backend, task):
        yield from pictures(backend, task)
        decoded.release()

    def stalling(source, *place):
        if source.name.endswith("3.mp4"):
            waits.extend(decoded.acquire(timeout=30) for _ in range(3))
        return read_into(source, *place)

    monkeypatch.setattr(PyAVBackend, "pictures", counted)
    monkeypatch.setattr(LocalFile, "read_into", stalling)
    assert numbers(*loader) == [list(range(60))] * CLIPS
    assert waits == [True] * 3


def test_a_reader_goes_on_after_an_error_that_it_did_not_expect():
    ahead, is_fetched = read_ahead.ReadAhead(1, watch.Watch()), threading.Event()
    try:
        ahead.submit(lambda: 1 / 0, 0)
        ahead.submit(is_fetched.set, 0)
        assert is_fetched.wait(30)
    finally:
        ahead.stop()


def test_closing_with_reads_held_back_leaves_no_thread(barcodes, monkeypatch):
    monkeypatch.setattr(read_ahead, "_BYTES_A_THREAD", 1)
    monkeypatch.setattr(watch, "_GRACE_S", 60)  # A busy machine must not look like a stall.
    before = set(threading.enumerate())
    with VideoLoader([barcodes()] * 50, num_workers=2, prefetch=40, device="cpu") as loader:
        batches = iter(loader)
        next(batches)
    assert set(threading.enumerate()) <= before


def test_audio_between_the_packets_counts_towards_the_limit(tmp_path, reads):
    path = record(tmp_path / "a.mov", audio="pcm_f32le", size=(48, 64))
    index = build_index(path)
    cut = whole_cut([RowPart(0, 0, np.arange(60), crop=None)], VideoFile.of(index), index)
    reads.clear()
    fetched = fetch(*requests.requests_for([cut], index, Entry.OPEN), index)
    assert fetched.size >= sum(map(len, reads)) > 10 * index.sizes.sum()


def test_closing_does_not_wait_for_the_rest_of_a_request(barcodes, monkeypatch):
    monkeypatch.setattr(requests, "SEEK_WORTH_BYTES", 0)
    loader = VideoLoader([barcodes()], fps=FPS / GOP, backend="pyav", num_workers=1)
    len(loader)
    places, read_into = [], LocalFile.read_into

    def closing(source, *place):
        places.append(place)
        (pipeline,) = loader._running
        loader.close()
        assert pipeline._workers.stopping.wait(timeout=30)
        return read_into(source, *place)

    monkeypatch.setattr(LocalFile, "read_into", closing)
    with pytest.raises(RuntimeError, match="closed"):
        list(loader)
    assert len(places) == 1  # The clip's five keyframes would take one read each.
