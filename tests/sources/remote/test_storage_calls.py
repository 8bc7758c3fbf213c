"""Every kind of URL answers as a local folder does."""

import os

import pytest
from helpers.clouds import gcs, hub, memory  # noqa: F401

from gpuload import ClipSet
from gpuload._common.errors import BadVideoError, StorageError
from gpuload.sources import folders
from gpuload.sources.files import open_source, version_of
from gpuload.sources.locations import Url
from gpuload.sources.remote import failures, listings
from gpuload.sources.remote.listings import listed_versions

DATA = os.urandom(300_000)
ODD_NAMES = ["a b+c.mp4", "100%.mp4", "a::b.mp4", "[1]*?.mp4", "#1&é.mp4"]


@pytest.fixture(params=["web", "s3", "gcs", "hub", "memory"])
def storage(request):
    """It has `put` and `url`, and perhaps the `options` that lead to it."""
    return request.getfixturevalue(request.param)


def place(storage, name):
    return Url(storage.url(name), getattr(storage, "options", {}))


def test_bytes_are_read_by_position(storage):
    storage.put("a.mp4", DATA)
    url = place(storage, "a.mp4")
    version = version_of(url)
    assert version.size == len(DATA)
    for fingerprint in (None, version.fingerprint):
        with open_source(url, fingerprint) as file:
            assert file.version().fingerprint == version.fingerprint
            for start, count in [
                (200_000, 10),
                (0, 5),
                (65_000, 200_000),
                (299_990, 99),
                (10**6, 1),
            ]:
                assert file.read_at(start, count) == DATA[start : start + count]
            file.seek(0)
            assert file.read() == DATA


def test_folders_are_listed_and_told_from_files(storage):
    for name in ["set/b.mp4", "set/a/1.mp4", "set/.hidden", "set2/c.mp4"]:
        storage.put(name, b"x")
    root = place(storage, "set")
    found = [(own.name, own.path, folders.is_folder(own)) for own in folders.entries(root)]
    assert found == [("a", root / "a", True), ("b.mp4", root / "b.mp4", False)]
    for name, kinds in {"": (1, 0, 1), "a": (1, 0, 1), "b.mp4": (0, 1, 1), "b": (0, 0, 0)}.items():
        path = root / name
        assert (folders.is_folder(path), folders.is_file(path), folders.exists(path)) == kinds
    with pytest.raises(FileNotFoundError):
        folders.entries(root / "none")


@pytest.mark.parametrize("storage", ["web", "s3", "gcs"], indirect=True)
def test_a_name_is_never_a_pattern_or_a_chain(storage):
    for name in ODD_NAMES:
        storage.put(f"odd/{name}", name.encode())
    listed = folders.entries(place(storage, "odd"))
    assert [entry.name for entry in listed] == sorted(ODD_NAMES)
    for entry in listed:
        with open_source(entry.path) as file:
            assert file.read() == entry.name.encode()
    assert not folders.exists(place(storage, "odd/*.mp4"))


def test_what_is_no_video_is_named_as_it_is_locally(storage):
    storage.put("set/empty.mp4", b"")
    with pytest.raises(BadVideoError, match="is empty"):
        open_source(place(storage, "set/empty.mp4"))
    with pytest.raises(BadVideoError, match="is a directory"):
        open_source(place(storage, "set"))
    for call in (open_source, version_of):
        with pytest.raises(FileNotFoundError, match=r"none\.mp4"):
            call(place(storage, "none.mp4"))


@pytest.mark.parametrize("size", [len(DATA), 1000, 400_000])
def test_a_changed_object_gives_no_bytes(storage, size):
    storage.put("a.mp4", DATA)
    url = place(storage, "a.mp4")
    fingerprint = version_of(url).fingerprint
    storage.put("a.mp4", os.urandom(size))
    with pytest.raises(BadVideoError, match="changed"), open_source(url, fingerprint) as file:
        file.read_at(100_000, 100)


@pytest.mark.parametrize("storage", ["s3", "gcs"], indirect=True)
def test_a_listing_gives_the_versions_of_many_files(storage, monkeypatch):
    monkeypatch.setattr(listings, "_WORTH_A_PAGE", 2)
    for number in range(6):
        storage.put(f"set/{number}.mp4", bytes(number + 1))
    storage.put("other/0.mp4", b"x")
    many = [place(storage, f"set/{number}.mp4") for number in range(1, 6)]
    storage.reset()
    found = listed_versions([*many, place(storage, "set/9.mp4"), place(storage, "other/0.mp4")])
    assert len(storage.requests) <= 2
    assert found == {url: version_of(url) for url in many}


def test_no_listing_answers_for_a_key_with_two_slashes_or_for_a_member(s3, monkeypatch, caplog):
    monkeypatch.setattr(listings, "_WORTH_A_PAGE", 1)
    s3.put("set/a.mp4", b"one")
    urls = [s3.put(f"set//{name}.mp4", b"another") for name in "ab"]
    table = s3.put("t.csv", "\n".join(["path", *urls]).encode())
    s3.reset()
    assert listed_versions(map(Url, [*urls, s3.url("set.tar/a.mp4")])) == {}
    assert not s3.requests
    assert ClipSet.from_file(table, root=s3.url()) == ClipSet(urls)
    assert [entry.name for entry in folders.entries(Url(s3.url("set")))] == ["a.mp4"]
    assert "/set//. Rename it" in caplog.text


@pytest.mark.parametrize("storage", ["gcs", "hub"], indirect=True)
def test_a_refused_token_is_the_storages_fault(storage):
    storage.put("a.mp4", DATA)
    storage.token = "another"
    for call in (open_source, version_of, folders.exists, folders.entries):
        with pytest.raises(StorageError, match="access was refused"):
            call(place(storage, "a.mp4"))


def test_the_hub_is_waited_for_as_long_as_it_says(hub, monkeypatch):  # noqa: F811
    hub.put("a.mp4", DATA)
    version, waits = version_of(place(hub, "a.mp4")), []
    monkeypatch.setattr(failures, "pause", waits.append)
    hub.fail((429, {"RateLimit": '"resolvers";r=0;t=55'}))
    assert version_of(place(hub, "a.mp4")) == version
    assert 55 <= waits[0] <= 61
