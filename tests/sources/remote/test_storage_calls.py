"""Every kind of URL answers as a local folder does."""

import os
import uuid

import fsspec
import pytest

from gpuload._common.errors import BadVideoError
from gpuload.sources import folders
from gpuload.sources.files import open_source, version_of
from gpuload.sources.locations import Url

DATA = os.urandom(300_000)
ODD_NAMES = ["a b+c.mp4", "100%.mp4", "a::b.mp4", "[1]*?.mp4", "#1&é.mp4"]


class InMemory:
    def __init__(self):
        self.root = f"memory://{uuid.uuid4().hex}"

    def url(self, name=""):
        return f"{self.root}/{name}"

    def put(self, name, content):
        fsspec.filesystem("memory").pipe_file(self.url(name), content)
        return self.url(name)


@pytest.fixture(params=["web", "s3", "memory"])
def storage(request):
    return InMemory() if request.param == "memory" else request.getfixturevalue(request.param)


def test_bytes_are_read_by_position(storage):
    url = Url(storage.put("a.mp4", DATA))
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
    root = Url(storage.url("set"))
    found = [(own.name, own.path, folders.is_folder(own)) for own in folders.entries(root)]
    assert found == [("a", root / "a", True), ("b.mp4", root / "b.mp4", False)]
    for name, kinds in {"": (1, 0, 1), "a": (1, 0, 1), "b.mp4": (0, 1, 1), "b": (0, 0, 0)}.items():
        path = root / name
        assert (folders.is_folder(path), folders.is_file(path), folders.exists(path)) == kinds
    with pytest.raises(FileNotFoundError):
        folders.entries(root / "none")


@pytest.mark.parametrize("storage", ["web", "s3"], indirect=True)
def test_a_name_is_never_a_pattern_or_a_chain(storage):
    for name in ODD_NAMES:
        storage.put(f"odd/{name}", name.encode())
    listed = folders.entries(Url(storage.url("odd")))
    assert [entry.name for entry in listed] == sorted(ODD_NAMES)
    for entry in listed:
        with open_source(entry.path) as file:
            assert file.read() == entry.name.encode()
    assert not folders.exists(Url(storage.url("odd/*.mp4")))


def test_what_is_no_video_is_named_as_it_is_locally(storage):
    storage.put("set/empty.mp4", b"")
    with pytest.raises(BadVideoError, match="is empty"):
        open_source(Url(storage.url("set/empty.mp4")))
    with pytest.raises(BadVideoError, match="is a directory"):
        open_source(Url(storage.url("set")))
    for call in (open_source, version_of):
        with pytest.raises(FileNotFoundError, match=r"none\.mp4"):
            call(Url(storage.url("none.mp4")))


@pytest.mark.parametrize("size", [len(DATA), 1000, 400_000])
def test_a_changed_object_gives_no_bytes(storage, size):
    url = Url(storage.put("a.mp4", DATA))
    fingerprint = version_of(url).fingerprint
    storage.put("a.mp4", os.urandom(size))
    with pytest.raises(BadVideoError, match="changed"), open_source(url, fingerprint) as file:
        file.read_at(100_000, 100)
