"""Zips as various tools write them, deflated members, and broken ones."""

import io
import os
import random
import stat
import struct
import tracemalloc
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers.archives import forget_archives, read, tree, write_zip

from gpuload import ClipError, ClipSet, VideoLoader
from gpuload._common.errors import BadVideoError
from gpuload.sources.archives import inflating
from gpuload.sources.files import open_source, version_of

MEMBERS = {f"d/{n}.mp4": bytes([n]) * (n + 50) for n in range(20)}
METHODS = pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])


class Pipe(io.FileIO):
    """A writer that cannot seek puts each member's sizes after its data."""

    def seek(self, *_):
        raise OSError


def edit_directory(path, offset, layout, value):
    """Change a field of the first entry."""
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, data.index(b"PK\x01\x02") + offset, value)
    path.write_bytes(data)


def mixed_bytes(mebibytes):
    """Parts that do not compress, as in video, between parts that do."""
    draw = random.Random(0)
    parts = (draw.randbytes(1 << 15) + bytes([n % 256]) * (7 << 15) for n in range(4 * mebibytes))
    return b"".join(parts)


@METHODS
@pytest.mark.parametrize("opener", [io.FileIO, Pipe])
def test_zip64_streamed_and_uneven_headers(method, opener, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 500)
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 5)
    with opener(tmp_path / "a.zip", "w") as file, zipfile.ZipFile(file, "w") as archive:
        for number, (name, data) in enumerate(MEMBERS.items()):
            info = zipfile.ZipInfo(name)
            info.compress_type = method
            info.extra = struct.pack("<HH", 0xD935, number % 7) + bytes(number % 7)
            with archive.open(info, "w", force_zip64=bool(number % 2)) as member:
                member.write(data)
            info.extra = b""  # The directory need not repeat it.
    monkeypatch.undo()
    assert b"PK\x06\x06" in (tmp_path / "a.zip").read_bytes()
    assert tree(tmp_path / "a.zip") == MEMBERS


def test_members_beyond_4_gib_and_after_a_program(tmp_path):
    with (tmp_path / "far.zip").open("wb") as file:
        file.seek(5 << 30)
        write_zip(file, MEMBERS)
    near = write_zip(tmp_path / "near.zip", MEMBERS)
    near.write_bytes(b"#!/bin/sh\n" + near.read_bytes())
    assert tree(tmp_path / "far.zip") == tree(near) == MEMBERS


def test_names_in_any_encoding_and_with_backslashes(tmp_path):
    local, true = "動画".encode("shift_jis"), "動画".encode()
    spelled = zipfile.ZipInfo("CCCC")
    spelled.extra = struct.pack("<HHBI", 0x7075, 5 + len(true), 1, zlib.crc32(local)) + true
    from_dos = zipfile.ZipInfo("BBBB")
    from_dos.create_system = 0
    members = [("AAAAA", b"1"), (from_dos, b"2"), (spelled, b"3"), ("a\\b", b"4"), ("ü", b"5")]
    members.append(("DDDD", b"6"))
    data = write_zip(tmp_path / "a.zip", members).read_bytes()
    for old, new in ((b"AAAAA", "café".encode()), (b"BBBB", b"th\x82!"), (b"CCCC", local)):
        data = data.replace(old, new)
    (tmp_path / "a.zip").write_bytes(data.replace(b"DDDD", b"caf\xe9"))
    expected = {"café": b"1", "thé!": b"2", "動画": b"3", "a/b": b"4", "ü": b"5"}
    assert tree(tmp_path / "a.zip") == expected | {os.fsdecode(b"caf\xe9"): b"6"}


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_link_and_a_repeated_name(tmp_path):
    link = zipfile.ZipInfo("d/link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    path = write_zip(tmp_path / "a.zip", [("a", b"old"), (link, b"../a"), ("a", b"new")])
    assert tree(path) == {"a": b"new", "d/link": b"new"}


@pytest.mark.parametrize(
    ("offset", "layout", "value", "saying"),
    [
        (8, "<H", 1, "without a password"),
        (10, "<H", 9, "other than deflate"),
        (10, "<H", zipfile.ZIP_BZIP2, "other than deflate"),
        (16, "<I", 7, "is damaged"),
        (20, "<I", 4000, "does not fit"),
        (24, "<I", 49, "not the size"),
        (24, "<I", 51, "not the size"),
        (24, "<I", 1 << 30, "would inflate .* the limit is 100 times"),
    ],
)
def test_an_odd_member_is_refused_alone(offset, layout, value, saying, tmp_path):
    path = write_zip(tmp_path / "a.zip", MEMBERS, zipfile.ZIP_DEFLATED)
    edit_directory(path, offset, layout, value)
    with pytest.raises(ClipError, match=f"0.mp4.*{saying}"):
        len(VideoLoader([path / "d/0.mp4"]))
    assert read(path / "d/1.mp4") == MEMBERS["d/1.mp4"]


def test_a_member_that_is_larger_than_it_says_is_not_inflated(tmp_path):
    path = write_zip(tmp_path / "a.zip", {"a": bytes(32 << 20)}, zipfile.ZIP_DEFLATED)
    edit_directory(path, 24, "<I", 1000)
    tracemalloc.start()
    try:
        with pytest.raises(BadVideoError, match="not the size"):
            read(path / "a")
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@METHODS
def test_a_changed_byte_is_noticed(method, tmp_path):
    data = mixed_bytes(3)
    path = write_zip(tmp_path / "a.zip", {"a": data}, method)
    spoilt = bytearray(path.read_bytes())
    spoilt[len(spoilt) * 9 // 10] ^= 1
    path.write_bytes(spoilt)
    with pytest.raises(BadVideoError, match="is damaged"), open_source(path / "a") as file:
        file.read(10 if method == zipfile.ZIP_DEFLATED else -1)


def test_a_zip_that_is_cut_short_is_refused(tmp_path):
    path = write_zip(tmp_path / "a.zip", MEMBERS)
    os.truncate(path, path.stat().st_size - 30)
    with pytest.raises(ValueError, match=r"a\.zip is cut short"):
        ClipSet.from_folder(path)


@pytest.mark.parametrize(("offset", "saying"), [(32, "runs over the next"), (34, "in other files")])
def test_a_zip_that_would_lose_members_is_refused(offset, saying, tmp_path):
    path = write_zip(tmp_path / "a.zip", MEMBERS)
    edit_directory(path, offset, "<H", 46 + len("d/1.mp4"))
    with pytest.raises(ValueError, match=saying):
        ClipSet.from_folder(path)


def test_a_big_deflated_member_is_read_at_random_in_little_memory(tmp_path, monkeypatch, reads):
    monkeypatch.setattr(inflating, "_MOST_MARKS", 20)
    data = mixed_bytes(48)
    path = write_zip(tmp_path / "a.zip", {"a": data}, zipfile.ZIP_DEFLATED)
    fingerprint, draw = version_of(path / "a").fingerprint, random.Random(1)
    forget_archives()
    tracemalloc.start()
    try:
        with open_source(path / "a", fingerprint) as file:
            assert file.read_at(len(data) - 1000, 2000) == data[-1000:]
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()
    for _ in range(10):
        reads.clear()
        start, count = draw.randrange(len(data)), draw.choice([1, 1 << 20, 3 << 19])
        with open_source(path / "a", fingerprint) as file:
            assert file.read_at(start, count) == data[start : start + count]
            assert file.read(100) == data[start + count : start + count + 100]
        assert sum(map(len, reads)) < path.stat().st_size / 6


def test_threads_share_one_pass_through_a_deflated_member(tmp_path, reads):
    data = mixed_bytes(24)
    path = write_zip(tmp_path / "a.zip", {"a": data}, zipfile.ZIP_DEFLATED)
    fingerprint = version_of(path / "a").fingerprint

    def late_bytes(mebibytes):
        with open_source(path / "a", fingerprint) as file:
            return file.read_at(mebibytes << 20, 9)

    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(late_bytes, range(20, 24)))
    assert found == [data[n << 20 :][:9] for n in range(20, 24)]
    assert sum(map(len, reads)) < 1.5 * path.stat().st_size
