"""A source that is to blame for its failure is tried once, and any other is tried again."""

import errno
import os
import shutil
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import av
import pytest
from helpers.paths import CORPUS
from helpers.videos import remux, ruin
from PIL import Image

from gpuload import ClipError, ClipSet
from gpuload.index import build, storage
from gpuload.proxy import building
from gpuload.proxy import cache as caching
from gpuload.sources.local_files import LocalFile


@pytest.fixture(autouse=True)
def good(barcodes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(barcodes(frames=20), "good.mp4")


@pytest.fixture
def ruined(barcodes):
    """It is indexed, and fails only when it is decoded."""
    return Path(remux(barcodes("vp9", frames=60), "ruined.mp4", ruin))


@pytest.fixture
def opened(monkeypatch):
    """The names of the sources that are opened."""
    names, init = [], LocalFile.__init__

    def noted(self, path, *arguments, **options):
        names.append(os.path.basename(str(path)))
        init(self, path, *arguments, **options)

    monkeypatch.setattr(LocalFile, "__init__", noted)
    return names


def skipping(source, **options):
    """Cache a source beside a good one. Return the warning about it, or None if it is cached."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cached = ClipSet(["good.mp4", source]).cache("cache", on_error="skip", **options)
    said = [str(each.message) for each in caught if "Leaving out" in str(each.message)]
    assert len(cached) == 2 - len(said)
    return said[0] if said else None


@pytest.mark.parametrize("name", ["ruined.mp4", "truncated.mp4", "text.mp4", "cut.png"])
def test_a_bad_source_is_reported_every_time_and_opened_once(ruined, opened, name):
    shutil.copy(CORPUS / "broken_truncated_faststart.mp4", "truncated.mp4")
    Path("text.mp4").write_text("<html>Not found</html>")
    Image.effect_noise((64, 64), 50).save("cut.png")
    os.truncate("cut.png", 500)
    first, catalogue = skipping(name), Path("cache/proxies.jsonl").read_bytes()
    assert name in first
    assert name in opened
    opened.clear()
    assert (skipping(name), opened) == (first, [])
    assert Path("cache/proxies.jsonl").read_bytes() == catalogue


def test_a_process_that_was_overtaken_does_not_try_it_again(ruined, opened, monkeypatch):
    def overtaken(*arguments, prepare=caching.prepare):
        monkeypatch.setattr(caching, "prepare", prepare)
        skipping(ruined)
        opened.clear()
        prepare(*arguments)

    monkeypatch.setattr(caching, "prepare", overtaken)
    assert "ruined.mp4" in skipping(ruined)
    assert opened == []


def test_a_source_that_is_mended_under_the_same_size_and_time_is_cached(barcodes):
    whole = barcodes(frames=20).read_bytes()
    Path("a.mp4").write_bytes(bytes(len(whole)))
    os.utime("a.mp4", (1, 1))
    assert skipping("a.mp4")
    time.sleep(0.02)  # A tick of the file system's clock.
    Path("a.mp4").write_bytes(whole)
    os.utime("a.mp4", (1, 1))
    assert skipping("a.mp4") is None


@pytest.mark.parametrize("change", ["touch", "fps", "short_side", "index format", "PyAV"])
def test_a_failure_lapses(ruined, monkeypatch, change):
    assert skipping(ruined)
    tried, transcode = [], building.transcode
    monkeypatch.setattr(building, "transcode", lambda *a: tried.append(a[0].path) or transcode(*a))
    if change == "touch":
        os.utime(ruined, (1, 1))
    elif change == "index format":
        monkeypatch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
    elif change == "PyAV":
        monkeypatch.setattr(av, "__version__", "99.0")
    options = {change: 10} if change in ("fps", "short_side") else {}
    assert skipping(ruined, **options) == skipping(ruined, **options) is not None
    assert tried.count(ruined) == 1


def test_a_call_that_would_raise_tries_again(ruined, opened):
    assert skipping(ruined)
    opened.clear()
    with pytest.raises(ClipError, match=r"ruined\.mp4"):
        ClipSet([ruined]).cache("cache", manifest="other.json")
    assert "ruined.mp4" in opened


def failing(number):
    def read(*_):
        raise OSError(number, os.strerror(number))

    return read


@pytest.mark.parametrize(
    "read",
    [
        *map(failing, [errno.EIO, errno.ESTALE, errno.EACCES, errno.ENOENT, errno.ETIMEDOUT]),
        *map(failing, [errno.ENOMEM, errno.ENOSPC]),
        lambda *_: 0,  # The file seems to have shrunk.
    ],
)
def test_a_fault_of_the_storage_is_not_remembered(barcodes, monkeypatch, read):
    ClipSet(["good.mp4"]).cache("cache")
    shutil.copy(barcodes(frames=20), "a.mp4")
    with monkeypatch.context() as patch:
        patch.setattr(LocalFile, "read_into", read)
        with pytest.raises((ClipError, OSError)):
            ClipSet(["a.mp4"]).cache("cache", on_error="skip")
    assert skipping("a.mp4") is None


def test_a_source_that_shrinks_while_it_is_scanned_is_not_blamed(barcodes, monkeypatch):
    shutil.copy(barcodes(suffix=".mkv", frames=20), "a.mkv")
    in_blocks = build.in_blocks

    @contextmanager
    def shrunken(file, path):
        with in_blocks(file, path) as blocks, monkeypatch.context() as patch:
            patch.setattr(file, "read_into", lambda *_: 0)
            yield blocks

    with monkeypatch.context() as patch:
        patch.setattr(build, "in_blocks", shrunken)
        assert "shrank while it was read" in skipping("a.mkv")
    assert skipping("a.mkv") is None


def test_a_missing_source_is_cached_once_it_is_there():
    assert "no such file" in skipping("late.mp4")
    shutil.copy("good.mp4", "late.mp4")
    assert skipping("late.mp4") is None


def test_a_picture_is_cached_once_pillows_limit_is_raised(monkeypatch):
    Image.new("RGB", (64, 64)).save("large.png")
    with monkeypatch.context() as patch:
        patch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
        assert "MAX_IMAGE_PIXELS" in skipping("large.png")
    assert skipping("large.png") is None


def test_a_proxy_with_too_few_frames_is_a_bad_source():
    proxies = ClipSet(["good.mp4"]).cache("sparse", fps=2)
    with pytest.raises(ClipError, match=r"sparse/good.mp4.*holds 2 frames a second"):
        proxies.cache("dense", fps=4)
    assert "holds 2 frames a second" in skipping(proxies[0].path, fps=4)
    assert len(proxies.cache("dense", fps=2)) == 1
