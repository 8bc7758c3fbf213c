"""Listings are made once, and never outlive their archive."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers.archives import KINDS, forget_archives, read, tree, write_archive, write_tar
from helpers.paths import STORED

from gpuload._common.errors import BadVideoError
from gpuload.sources import folders
from gpuload.sources.archives import archive, kept
from gpuload.sources.files import open_source, version_of
from gpuload.sources.versions import Version

FRAMES = {f"frame_{n:010}.jpg": bytes(1 + n * 37 % 3000) for n in range(2000)}


@pytest.fixture
def stats(monkeypatch):
    seen, true_stat = [], os.stat
    monkeypatch.setattr(
        os, "stat", lambda path, **more: seen.append(path) or true_stat(path, **more)
    )
    return seen


@pytest.mark.parametrize("kind", KINDS)
def test_a_listing_is_made_once_and_is_small(kind, tmp_path, reads, kept_folder):
    path = write_archive(tmp_path / f"a.{kind}", FRAMES)
    with ThreadPoolExecutor(4) as threads:
        sizes = [v.size for v in threads.map(version_of, [path / name for name in FRAMES])]
    assert sizes == [len(data) for data in FRAMES.values()]
    assert 0 < len(reads) < 16
    reads.clear()
    forget_archives()
    assert [entry.name for entry in folders.entries(path)] == list(FRAMES)
    assert reads == []
    (stored,) = kept_folder.iterdir()
    assert stored.stat().st_size < 16 * len(FRAMES)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("forgets", [False, True])
def test_a_changed_archive_is_listed_again(kind, forgets, tmp_path):
    path = write_archive(tmp_path / f"a.{kind}", {"a": b"one", "b": b"two"})
    before, status = version_of(path / "a"), path.stat()
    write_archive(path, {"c": b"new", "a": b"ONE"})
    os.utime(path, ns=(0, status.st_mtime_ns + 1))
    if forgets:
        forget_archives()
    with pytest.raises(BadVideoError, match="changed"), open_source(path / "a", before.fingerprint):
        pass
    assert version_of(path / "a").fingerprint != before.fingerprint
    assert tree(path) == {"c": b"new", "a": b"ONE"}


@pytest.mark.parametrize("spoil", [lambda d: d[:-1], lambda d: b"", lambda d: d[:-9] + b"x" * 9])
def test_a_spoilt_listing_is_made_again(spoil, tmp_path, kept_folder):
    path = write_tar(tmp_path / "a.tar", {"a": b"a"})
    assert read(path / "a") == b"a"
    (stored,) = kept_folder.iterdir()
    whole = stored.read_bytes()
    stored.write_bytes(spoil(whole))
    forget_archives()
    assert (read(path / "a"), stored.read_bytes()) == (b"a", whole)


def test_a_listing_that_cannot_be_kept_still_serves(tmp_path, kept_folder):
    kept_folder.parent.touch()
    assert tree(write_tar(tmp_path / "a.tar", {"a": b"a"})) == {"a": b"a"}


def test_listings_beyond_the_memory_come_back_from_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(archive.known, "_most_bytes", 40_000)
    forget_archives()
    paths = [write_tar(tmp_path / f"{n}.tar", {"a": b"%d" % n}) for n in range(5)]
    assert [read(path / "a") for path in paths * 2] == [b"0", b"1", b"2", b"3", b"4"] * 2
    assert sum(archive.known.get(str(path)) is not None for path in paths) == 2
    monkeypatch.undo()
    forget_archives()


def test_the_stored_formats_still_open():
    def stored(what):
        return kept.parse((STORED / f"format-1.{what}").read_bytes(), Version(1, 2, 3))

    facts, pages = stored("listing")
    listing = archive.Listing(pages=pages, **facts)
    assert [(name, member.start, member.size) for name, member in listing.members()] == [
        ("d/a.mp4", 512, 5),
        ("d/a.txt", 1536, 3),
        ("link", 2560, 0),
    ]
    assert listing.resolve("link/a.mp4") == "d/a.mp4"
    assert stored("texts") == (["d/a.txt"], [b"hop"])


def test_each_question_costs_one_stat(tmp_path, stats):
    (tmp_path / "plain").mkdir()
    names = [f"{n}.mp4" for n in range(50)]
    for name in names:
        (tmp_path / "plain" / name).write_bytes(b"x")
    shutil.copytree(tmp_path / "plain", tmp_path / "folder.tar")
    version_of(write_tar(tmp_path / "a.tar", dict.fromkeys(names, b"x")) / names[0])
    for folder, most_extra in (("plain", 0), ("a.tar", 0), ("folder.tar", 4)):
        stats.clear()
        assert {version_of(tmp_path / folder / name).size for name in names} == {1}
        assert len(names) <= len(stats) <= len(names) + most_extra


def test_a_folder_named_like_an_archive_is_a_folder_until_one_takes_its_place(tmp_path):
    path = tmp_path / "x.tar"
    path.mkdir()
    (path / "a").write_bytes(b"loose")
    write_tar(path / "inner.tar", {"b": b"inner"})
    assert (tree(path)["a"], read(path / "inner.tar/b")) == (b"loose", b"inner")
    shutil.rmtree(path)
    assert tree(write_tar(path, {"a": b"packed"})) == {"a": b"packed"}
    path.unlink()
    path.mkdir()
    (path / "a").write_bytes(b"loose")
    assert read(path / "a") == b"loose"
