"""Readers by the hundred, and in other threads and processes."""

import os
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter

import pytest
import torch
from helpers.indexes import copies, middles
from helpers.videos import FRAMES, remux, ruin
from torch.utils.data import DataLoader, Subset

from gpuload import ClipError, VideoReader, collate
from gpuload.fetch import requests
from gpuload.index import singles
from gpuload.index.packs import records
from gpuload.reader import reading


@pytest.fixture
def paged(monkeypatch):
    """Every index that is stored is then read a page at a time, as a long video's is."""
    monkeypatch.setattr(records, "_MOST_WHOLE_BYTES", 0)


def test_readers_and_loaders_share_their_indexes(barcodes, tmp_path, builds):
    first, second = copies(barcodes(), tmp_path, 2)
    VideoReader(first, index_dir=tmp_path / "indexes")
    middles([first, second], tmp_path / "indexes")
    VideoReader(second, index_dir=tmp_path / "indexes")
    assert builds == [first, second]
    VideoReader(second, index_dir=False)
    assert builds == [first, second, second]


def test_many_readers_leave_no_thread_or_descriptor_and_write_few_packs(
    barcodes, tmp_path, builds, monkeypatch
):
    paths, lots, save = copies(barcodes(frames=3), tmp_path, 80), [], singles.Loading.save
    monkeypatch.setattr(singles.Loading, "save", lambda *x: lots.append(len(x) - 1) or save(*x))
    before = set(threading.enumerate()), len(os.listdir("/dev/fd"))
    readers = [VideoReader(path, index_dir=tmp_path / "indexes") for path in paths * 2]
    assert all(reader[-1].any() for reader in readers)
    assert set(threading.enumerate()) <= before[0]
    assert len(os.listdir("/dev/fd")) <= before[1]
    assert builds == paths
    assert len(lots) < 30 < 70 <= sum(lots)


def test_an_index_that_waits_to_be_written_never_replaces_a_later_one(barcodes, tmp_path, builds):
    *early, changed, last = copies(barcodes(frames=3), tmp_path, 11)
    for path in (*early, changed):
        VideoReader(path, index_dir=tmp_path / "indexes")
    shutil.copy(barcodes(), changed)
    middles([changed], tmp_path / "indexes")
    VideoReader(last, index_dir=tmp_path / "indexes")
    assert middles([last, changed], tmp_path / "indexes") == [1, FRAMES // 2]
    assert builds == [*early, changed, changed, last]


def test_a_folder_that_cannot_be_written_gives_a_warning(barcodes, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="Set index_dir to another folder") as caught:
        assert len(VideoReader(barcodes(), index_dir=tmp_path / "file")) == FRAMES
    assert caught[0].filename == __file__


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_threads_share_a_reader_and_a_read(barcodes, tmp_path, web, monkeypatch, suffix):
    path = barcodes(suffix=suffix)
    whole, before = VideoReader(path)[:], set(threading.enumerate())
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(reading, "_LEAST_CUT_PIXELS", 1)
    monkeypatch.setattr(requests, "MOST_HELD_BYTES", 1)
    web.put(path.name, path.read_bytes())
    keys = [slice(None, None, step) for step in (1, -2, 5, -11)]
    for reader in (VideoReader(path), VideoReader(web.url(path.name))):
        with ThreadPoolExecutor(4) as pool:
            for key, frames in zip(keys, pool.map(reader.__getitem__, keys), strict=True):
                assert torch.equal(frames, whole[list(range(FRAMES))[key]])
    remux(path, tmp_path / path.name, ruin)
    with pytest.raises(ClipError):
        VideoReader(tmp_path / path.name)[:]
    assert "gpuload" not in {thread.name for thread in set(threading.enumerate()) - before}


def test_a_stalled_read_times_out(barcodes, web):
    web.put("a.mp4", barcodes().read_bytes())
    reader = VideoReader(web.url("a.mp4"), timeout_s=0.5)
    web.fail("stall")
    with pytest.raises(TimeoutError, match=r"a\.mp4: reading it has made no progress"):
        reader[0]
    assert reader[0].any()


@pytest.mark.usefixtures("paged")
def test_a_copy_reads_the_same_frames_or_notices_a_change(barcodes, tmp_path):
    path, folder = shutil.copy(barcodes(), tmp_path / "a.mp4"), tmp_path / "indexes"
    readers = [VideoReader(path, index_dir=folder, size=32) for _ in ("built", "paged")]
    expected, pickles = readers[0][::7], list(map(pickle.dumps, readers))
    assert len(pickles[1]) < len(pickles[0])
    copied = [*map(pickle.loads, pickles), VideoReader(path.read_bytes(), size=32)]
    for reader in (*readers, *copied, pickle.loads(pickle.dumps(copied[-1]))):
        assert torch.equal(reader.at(reader.times_s[::7]), expected)
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copy(barcodes(first=100), path)
    for pickled in pickles:
        with pytest.raises(ClipError, match="changed after it was indexed"):
            pickle.loads(pickled)[0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.usefixtures("paged")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_in_a_dataloaders_workers(barcodes, tmp_path, start):
    VideoReader(barcodes(), index_dir=tmp_path)
    reader, samples = VideoReader(barcodes(), index_dir=tmp_path), [slice(3), slice(40, 45)]
    expected = collate(itemgetter(*samples)(reader))
    options = {"num_workers": 1, "multiprocessing_context": start, "collate_fn": collate}
    (batch,) = DataLoader(Subset(reader, samples), batch_size=2, **options)
    assert torch.equal(batch.video, expected.video)
    assert batch.lengths.tolist() == [3, 5]
