"""Indexes on disk."""

import hashlib
import json
import os
import shutil
import struct
import subprocess
import sys
import tracemalloc
import zlib
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from helpers.paths import CORPUS, STORED
from helpers.videos import numbers, record

from gpuload import Clip, ClipError, VideoLoader
from gpuload.index import storage, store
from gpuload.index.build import build_index


@pytest.fixture
def video(tmp_path):
    return Path(shutil.copy(CORPUS / "h264.ts", tmp_path))


def first_frames(path, index_dir):
    return numbers(*VideoLoader([Clip(path, 0, 0.1)], index_dir=index_dir))[0]


def assert_same(a, b):
    for field in fields(a):
        if field.name != "fingerprint":
            np.testing.assert_equal(getattr(a, field.name), getattr(b, field.name))


@pytest.mark.parametrize(
    "name",
    [
        "h264_rotate90.mp4",
        "raw.h264",
        "broken_truncated.mkv",
        "h264_headers_once.mp4",
        "qtrle_gray.mov",
    ],
)
def test_an_index_comes_back_whole(name):
    index = build_index(CORPUS / name)
    back, changed_ns = storage.from_bytes(storage.to_bytes(index, 7), index.path)
    assert (back.fingerprint, changed_ns) == (index.fingerprint, 7)
    assert_same(back, index)


def test_format_2_still_opens():
    path = CORPUS / "h264_headers_once.mp4"
    index, _ = storage.from_bytes((STORED / "format-2.index").read_bytes(), path)
    assert_same(index, build_index(path))


def put_loose(folder, video, data):
    """Put an index where the first release keeps it."""
    name = hashlib.sha256(os.fsencode(video.resolve())).hexdigest()
    kept = folder / name[:2] / f"{name[2:32]}.index"
    kept.parent.mkdir(parents=True)
    kept.write_bytes(data)
    return kept


def test_an_index_of_format_1_is_built_again_and_left_for_its_release(tmp_path, builds):
    video = Path(shutil.copy(CORPUS / "h264_rotate90.mp4", tmp_path))

    # The stored sample is made to describe this very copy, so that only its format is against it.
    old = (STORED / "format-1.index").read_bytes()
    header_end = 20 + int.from_bytes(old[16:20], "little")
    status = video.stat()
    identity = {"identity": [status.st_size, status.st_mtime_ns, status.st_ctime_ns]}
    header = json.dumps(json.loads(old[20:header_end]) | identity).encode()
    body = header + old[header_end:]
    data = old[:12] + struct.pack("<2I", zlib.crc32(body), len(header)) + body
    kept = put_loose(tmp_path, video, data)

    assert first_frames(video, tmp_path) == first_frames(video, tmp_path) == [0, 1, 2]
    assert builds == [video]
    assert kept.read_bytes() == data


def test_a_loose_index_is_taken_over_with_its_damage(video, tmp_path, builds):
    index = replace(build_index(video), damaged_packets=(0,))
    kept = put_loose(tmp_path, video, storage.to_bytes(index, video.stat().st_ctime_ns))
    for _ in range(2):
        with pytest.raises(ClipError, match="found it damaged"):
            first_frames(video, tmp_path)
        kept.unlink(missing_ok=True)
    assert builds == []


def test_a_second_run_indexes_nothing(video, tmp_path, builds, monkeypatch):
    assert first_frames(video, tmp_path / "kept") == [0, 1, 2]
    monkeypatch.chdir(tmp_path)
    assert first_frames(video.name, "kept") == [0, 1, 2]
    assert builds == [video]


@pytest.mark.skipif(sys.platform != "linux", reason="XDG")
def test_the_default_is_the_users_cache_and_false_writes_nothing(video, tmp_path, monkeypatch):
    monkeypatch.delenv("GPULOAD_INDEX_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    first_frames(video, False)
    assert list(tmp_path.iterdir()) == [video]
    first_frames(video, None)
    assert len(list(tmp_path.glob("cache/gpuload/indexes/packs/*.pack"))) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="no status change time")
def test_a_change_is_noticed_even_with_the_same_size_and_date(tmp_path):
    path = record(tmp_path / "a.y4m", "rawvideo", stamps=range(9), rate=25)
    before = path.stat()
    assert first_frames(path, tmp_path) == [0, 1, 2]
    record(path, "rawvideo", stamps=range(9), rate=50)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert first_frames(path, tmp_path) == [0, 1, 2, 3, 4]


def test_any_damaged_byte_is_noticed():
    data = (STORED / "format-2.index").read_bytes()
    for position in [*range(8), *range(12, len(data))]:
        changed = data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]
        assert storage.from_bytes(changed, Path()) is None
        assert storage.from_bytes(data[:position], Path()) is None


@pytest.mark.parametrize("place", [3, 20, 100, -9, None])
def test_a_damaged_pack_is_replaced(video, tmp_path, builds, place):
    first_frames(video, tmp_path)
    (kept,) = tmp_path.glob("packs/*")
    data = bytearray(kept.read_bytes())
    if place is None:  # A power cut may leave this.
        data.clear()
    else:
        data[place] ^= 1
    kept.write_bytes(data)
    assert first_frames(video, tmp_path) == first_frames(video, tmp_path) == [0, 1, 2]
    assert len(builds) == 2
    assert [own == kept for own in tmp_path.glob("packs/*")] == [False]


def test_a_newer_format_is_left_alone(video, tmp_path, builds, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        first_frames(video, tmp_path)
    (kept,) = tmp_path.glob("packs/*")
    newer = kept.read_bytes()
    assert first_frames(video, tmp_path) == first_frames(video, tmp_path) == [0, 1, 2]
    assert len(builds) == 2
    assert kept.read_bytes() == newer


def test_a_folder_that_cannot_be_written_costs_one_warning(video, barcodes, builds, monkeypatch):
    monkeypatch.setattr(store, "_MEMORY_FILES", 1)
    loader = VideoLoader([video, barcodes()], num_frames=1, index_dir=video / "not a folder")
    with pytest.warns(UserWarning, match="cannot be written.*index_dir") as caught:
        assert [numbers(batch) for batch in loader] == [[[45]], [[30]]]
    assert len(caught) == 1
    assert len(builds) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="no file size limit")
def test_a_full_disk_leaves_no_half_written_index(video, tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    loader = VideoLoader([video], index_dir=tmp_path / "kept", backend="pyav")
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.warns(UserWarning, match="cannot be written"):
            assert len(loader) == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.glob("kept/*/*"))


@pytest.mark.slow
def test_processes_can_build_the_same_indexes_at_once(tmp_path, builds):
    paths = sorted(CORPUS.glob("h264*"))
    code = "import sys, gpuload; len(gpuload.VideoLoader(sys.argv[2:], index_dir=sys.argv[1]))"
    command = [sys.executable, "-W", "error::UserWarning", "-c", code, tmp_path, *paths]
    processes = [subprocess.Popen(command) for _ in range(2)]
    assert [process.wait(timeout=120) for process in processes] == [0, 0]
    len(VideoLoader(paths, index_dir=tmp_path))
    assert builds == []
    assert len(list(tmp_path.glob("*/*"))) <= 4


@pytest.mark.slow
def test_indexes_do_not_pile_up_in_memory(barcodes, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_MEMORY_FILES", 2)
    long = barcodes(frames=1000, height=48, width=64)
    paths = [shutil.copy(long, tmp_path / f"{n}.mp4") for n in range(40)]
    loader = VideoLoader(paths, num_frames=1, index_dir=tmp_path, backend="pyav")
    tracemalloc.start()
    try:
        assert [numbers(batch) for batch in loader] == [[[500]]] * 40
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 40 * len(storage.to_bytes(build_index(long), 0)) / 3
