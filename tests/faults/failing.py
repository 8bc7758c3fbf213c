"""A passing error is tried again, and one that lasts is never taken for a bad file."""

import errno
import os
import pickle
from itertools import count

import numpy as np
import pytest
from helpers.cli import refuse
from PIL import Image

from faults import ALWAYS
from gpuload import ArrayLoader, ClipError, ClipSet, VideoLoader
from gpuload._common.errors import StorageError
from gpuload.index import storage
from gpuload.index.store import IndexStore
from gpuload.sources import retries
from gpuload.sources.files import open_source
from gpuload.sources.locations import Video

ERRORS = ["EIO", "ESTALE", "ETIMEDOUT", "EAGAIN", "ENOTCONN"]
VIDEOS = ["h264_plain.mp4", "h264.ts", "hevc_10bit.mkv", "xvid_bframes.avi", "h264.flv"]
STILLS = ["a.jpg", "a.png", "a.webp", "a.tiff"]


def loader_of(paths, **options):
    options = {"num_frames": 2, "size": 16, "device": "cpu", "backend": "pyav"} | options
    return VideoLoader(paths, **options)


def loaded(path):
    (batch,) = loader_of([path], index_dir=False)
    return batch.video.tolist(), batch.times_s.tolist()


def delivered(loader):
    return [number for batch in loader for number in batch.indices.tolist() if number >= 0]


@pytest.fixture(params=VIDEOS + STILLS)
def path(request, copy, tmp_path):
    if request.param in VIDEOS:
        return copy(request.param, request.param)
    noise = np.random.default_rng(0).integers(256, size=(80, 80, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / request.param)
    return tmp_path / request.param


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("call", ["stat", "open", "read", "close"])
def test_a_passing_error_changes_nothing(fault, copy, call, error):
    path = copy("a.ts", "h264.ts")
    right = loaded(path)
    fault.set(call, path, getattr(errno, error), after=1, times=3)
    assert loaded(path) == right
    assert fault.hits == 3


def test_any_read_of_an_index_can_go_stale(fault, path):
    def indexed():
        return storage.to_bytes(IndexStore(None).get(Video(path)), 0)

    fault.set("read", path, times=0)
    right = indexed()
    for after in spread(fault.seen):
        fault.set("read", path, errno.ESTALE, after=after, times=1)
        assert indexed() == right
        assert fault.hits == 1


def spread(reads):
    """All of the first and last reads, and some between, where a container is walked."""
    return sorted({*range(min(reads, 8)), *range(0, reads, 25), *range(max(reads - 2, 0), reads)})


@pytest.mark.filterwarnings("ignore:.*its storage failed")  # Pillow only warns, of a TIFF's tags.
@pytest.mark.parametrize("call", ["read", "stat"])
def test_no_failure_passes_for_damage_or_for_the_end(fault, path, tmp_path, capfd, call):
    fault.set(call, path, times=0)
    IndexStore(None).get(Video(path))
    for after in spread(fault.seen):
        # Reads work again right after the last try, so a reader could carry on.
        fault.set(call, path, errno.EIO, after=after, times=4 if call == "read" else ALWAYS)
        with pytest.raises(StorageError, match=f"{path}: .*Input/output error.*Check the disk"):
            IndexStore(tmp_path / "indexes").get(Video(path))
    assert not list(tmp_path.rglob("*.pack"))
    assert capfd.readouterr().err == ""


def test_no_failed_read_of_a_clip_passes_for_damage(fault, path):
    loader = loader_of([path])
    len(loader)
    fault.set("read", path, times=0)
    list(loader)
    for after in range(fault.seen):
        fault.set("read", path, errno.EIO, after=after)
        with pytest.raises(OSError, match="its storage failed 4 times") as caught:
            list(loader)
        assert isinstance(caught.value, ClipError)


def test_the_pauses_grow_and_end(fault, copy, monkeypatch):
    monkeypatch.undo()
    path, pauses = copy("a.mp4"), []
    monkeypatch.setattr(retries, "pause", pauses.append)
    fault.set("open", path, errno.EIO)
    with pytest.raises(OSError, match="failed 8 times in a row"):
        open_source(path)
    assert pauses == [0.1 * 2**n for n in range(7)]


def test_other_errors_are_not_tried_again(fault, copy):
    fault.set("open", path := copy("a.mp4"), errno.EACCES)
    with pytest.raises(ClipError, match="cannot be read: Permission denied"):
        loaded(path)
    assert fault.hits == 1


def test_a_stale_handle_never_leads_into_another_file(fault, copy):
    path = copy("a.mp4")
    file = open_source(path)
    os.replace(copy("b.mp4", "h264_bt709.mp4"), path)
    fault.set("read", path, errno.ESTALE, times=1)
    with pytest.raises(StorageError, match="replaced while it was read"), file:
        file.read_at(0, 100)


def test_a_file_may_be_absent_while_its_disk_is_mounted_again(fault, copy, monkeypatch):
    path, pauses = copy("a.mp4"), count(1)
    right, away = path.read_bytes(), path.with_name("away")
    monkeypatch.setattr(retries, "pause", lambda _: next(pauses) == 2 and away.rename(path))
    with open_source(path) as file:
        start = file.read(100)
        path.rename(away)
        fault.set("read", away, errno.ESTALE, times=1)
        assert start + file.read() == right


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_indexing_raises_even_when_skipping_and_can_be_tried_again(fault, copy, on_error):
    loader = loader_of([copy("a.mp4"), copy("b.mp4")], on_error=on_error)
    fault.set("read", "b.mp4", errno.EIO)
    with pytest.raises(OSError, match=r"b\.mp4.*its storage failed") as caught:
        len(loader)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.errno, error.clip.path.name, str(error)) == (5, "b.mp4", str(caught.value))
    fault.clear()
    assert delivered(loader) == [0, 1]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_clip_that_is_skipped_is_reported_and_comes_again(fault, copy, workers):
    paths = [copy("a.mp4"), copy("b.mp4")]
    loader = loader_of(paths, on_error="skip", batch_size=2, backend="auto", num_workers=workers)
    reasons = loader.describe().reasons
    fault.set("read", "b.mp4", errno.EIO)
    with pytest.warns(UserWarning, match=r"Skipping .*b\.mp4.*its storage failed"):
        (batch,) = loader
    assert batch.indices.tolist() == [0]
    assert [(error.clip.path, error.errno) for error in batch.errors] == [(paths[1], errno.EIO)]
    assert fault.hits == 2 * 4  # It was read ahead, and then alone, but not for each backend.
    fault.clear()
    assert delivered(loader) == [0, 1]
    assert loader.describe().reasons == reasons


@pytest.mark.filterwarnings("ignore:Skipping")
def test_a_lost_mount_ends_an_epoch_that_skips(fault, copy):
    paths = [copy(f"{number}.mp4") for number in range(12)]
    loader = loader_of(paths, on_error="skip", max_error_share=1)
    len(loader)
    fault.set("stat", paths[0].parent, errno.ENOTCONN)
    with pytest.raises(OSError, match=r"10\.mp4.*not connected"):
        list(loader)
    assert loader.stats().skipped == 10


@pytest.mark.parametrize("call", ["list", "stat"])
def test_a_listing_is_whole_or_raises(fault, copy, tmp_path, call):
    folder = copy("hop/a.mp4").parents[1]
    (folder / "spin").symlink_to(copy("../elsewhere/b.mp4").parent)
    (folder / "hop/c.mp4").symlink_to("a.mp4")
    (tmp_path / "list.csv").write_text("path,label\nhop/a.mp4,0\nhop/c.mp4,0\nspin/b.mp4,1\n")

    def listed():
        named = ClipSet.from_file(tmp_path / "list.csv", root=folder, missing="skip")
        return [clip.path for clip in (*ClipSet.from_folder(folder), *named)]

    fault.set(call, folder, times=0)
    right = listed()
    assert len(right) == 6
    for after in range(fault.seen):
        fault.set(call, folder, errno.EIO, after=after, times=2)
        assert listed() == right
        fault.set(call, folder, errno.EIO, after=after)
        with pytest.raises(OSError, match=f"{folder}.*its storage failed"):
            listed()


def test_a_cache_raises_even_when_skipping_and_then_goes_on(fault, copy, tmp_path):
    clips = ClipSet([copy("a.mp4"), copy("b.ts", "h264.ts")])
    options = {"short_side": 16, "fps": 1, "on_error": "skip", "num_workers": 1}
    fault.set("open", "videos/b.ts", times=0)
    clips.cache(tmp_path / "trial", **options)
    for after in count():
        fault.set("open", "videos/b.ts", errno.EIO, after=after)
        try:
            clips.cache(tmp_path / f"cache{after}", **options)
            break
        except StorageError:
            fault.set("read", "videos/b.ts", errno.ESTALE, times=2)
            assert len(clips.cache(tmp_path / f"cache{after}", **options)) == 2
    assert after >= 3  # It is opened to be stamped, and twice to be fetched.
    assert not fault.hits


@pytest.mark.parametrize("after", range(4))
def test_arrays_are_read_again_too(fault, tmp_path, after):
    np.save(path := tmp_path / "a.npy", right := np.arange(12.0).reshape(4, 3))
    fault.set("read", path, errno.ESTALE, after=after, times=2)
    (batch,) = ArrayLoader([path], device="cpu")
    assert batch.features[0].tolist() == right.tolist()
    fault.set("read", path, errno.EIO, after=after)
    with pytest.raises(OSError, match=r"a\.npy: its storage failed"):
        list(ArrayLoader([path], device="cpu"))


def test_a_command_says_it_in_one_line(fault, copy):
    fault.set("read", path := copy("a.mp4"), errno.EIO)
    refuse("inspect", path, saying=r"a\.mp4.*its storage failed")
