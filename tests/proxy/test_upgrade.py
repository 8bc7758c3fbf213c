"""A proxy of an older index format is checked once, and never served if it may be wrong."""

import errno
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers.paths import CORPUS, STORED
from helpers.videos import numbers

from gpuload import ClipError, ClipSet, VideoLoader
from gpuload._common.errors import BadVideoError
from gpuload.index import making, storage

NAMES = ["right.mp4", "misread.mp4", "refused.mp4"]


@pytest.fixture
def indexed(barcodes, tmp_path, monkeypatch):
    """Make a cache, and then upgrade to a format that judges each source by its name.

    Return the names of the sources that are indexed from then on.
    """
    monkeypatch.chdir(tmp_path)
    Path("videos").mkdir()
    for name in NAMES:
        shutil.copy(barcodes(frames=20), f"videos/{name}")
    cache()
    names, build_index = [], making.build_index

    def judge(path, *arguments):
        names.append(path.name)
        if path.name == "refused.mp4":
            raise BadVideoError("is encrypted.")
        return replace(build_index(path, *arguments), misread_by_format_1=path.stem == "misread")

    monkeypatch.setattr(making, "build_index", judge)
    monkeypatch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
    monkeypatch.setenv("GPULOAD_INDEX_DIR", str(tmp_path / "new indexes"))
    return names


def cache(folder="videos", **options):
    cached = ClipSet(Path(folder, name) for name in NAMES).cache("cache", **options)
    return [clip.path.name for clip in cached]


def proxies():
    return {path.name: path.stat().st_mtime_ns for path in Path("cache").glob("*.mp4")}


@pytest.mark.parametrize("folder", ["videos", "moved"])
def test_each_source_is_checked_once(indexed, folder, reads):
    os.rename("videos", folder)
    before = proxies()
    with pytest.raises(ClipError, match=r"refused\.mp4.*encrypted"):
        cache(folder)
    after = proxies()
    assert after.keys() == {"right.mp4", "misread.mp4"}
    assert after["right.mp4"] == before["right.mp4"]
    assert after["misread.mp4"] != before["misread.mp4"]
    assert indexed.count("right.mp4") == indexed.count("misread.mp4") == 1
    indexed.clear()
    reads.clear()
    shutil.rmtree("new indexes")
    with pytest.warns(UserWarning, match="encrypted|listed other clips"):
        assert cache(folder, on_error="skip") == NAMES[:2]
    assert (indexed, reads, proxies()) == ([], [], after)


def test_a_proxy_whose_source_is_absent_is_used_until_that_is_back(indexed):
    before = proxies()
    os.rename("videos", "away")
    assert (cache(), proxies()) == (NAMES, before)
    os.rename("away", "videos")
    with pytest.raises(ClipError, match="encrypted"):
        cache()
    os.rename("videos", "away")
    with pytest.raises(ClipError, match=r"refused\.mp4 is missing"):
        cache()


def test_a_proxy_whose_source_may_not_be_read_is_used_with_a_warning(indexed, monkeypatch):
    def forbidden(*_):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    before = proxies()
    with monkeypatch.context() as patch:
        patch.setattr(making, "build_index", forbidden)
        with pytest.warns(UserWarning, match="proxies of 3 videos unchecked.*Permission denied"):
            assert (cache(), proxies()) == (NAMES, before)
    with pytest.raises(ClipError, match="encrypted"):
        cache()


def test_a_read_only_cache_gives_only_the_proxies_that_are_right(indexed, monkeypatch):
    before = proxies(), Path("cache/proxies.jsonl").read_bytes()
    monkeypatch.setattr(os, "access", lambda *_: False)  # A mode would not hold root back.
    with pytest.warns(UserWarning, match="read-only"):
        assert cache(on_error="skip", manifest="other.json") == ["right.mp4"]
    assert (proxies(), Path("cache/proxies.jsonl").read_bytes()) == before


def test_what_the_first_release_misread_is_made_again(tmp_path, reads):
    """That release made the stored cache from three files of the corpus, and got two wrong."""
    folder = Path(shutil.copytree(STORED / "format-1.misread-cache", tmp_path / "cache"))
    names = ["h264_bt709.mp4", "mpeg4_bframes_gaps.avi", "qtrle_gray.mov"]
    for name in names:
        os.utime(shutil.copy(CORPUS / name, tmp_path), (1_700_000_000,) * 2)  # As they were then.
    answers = json.loads((CORPUS / "expected.json").read_text(encoding="utf-8"))

    def are_right(clips):
        return [
            numbers(batch) == [answers[name]["frames"]]
            and batch.times_s[0].tolist() == pytest.approx(answers[name]["times_s"], abs=1e-3)
            for name, batch in zip(names, VideoLoader(clips, device="cpu"), strict=True)
        ]

    assert are_right(ClipSet.from_file(folder / "clips.json")) == [True, False, False]
    kept = (folder / names[0]).stat().st_mtime_ns
    sources = ClipSet(tmp_path / name for name in names)
    cached = sources.cache(folder, short_side=96, fps=30)
    assert are_right(ClipSet.from_file(folder / "clips.json")) == [True, True, True]
    assert (folder / names[0]).stat().st_mtime_ns == kept
    reads.clear()
    assert (sources.cache(folder, short_side=96, fps=30), reads) == (cached, [])
