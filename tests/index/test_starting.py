"""Starting from many files: once they are indexed, and while several processes index them."""

import os
import shutil
import signal
import threading
from collections import Counter
from pathlib import Path

import pytest
from helpers.indexes import copies, loader_of, middles
from helpers.paths import CORPUS
from helpers.processes import in_processes
from helpers.videos import numbers
from hypothesis import given
from hypothesis import strategies as st
from programs import indexing

from gpuload import Clip
from gpuload.index import checking, store
from gpuload.index.build import build_index
from gpuload.index.packs.pack import Pack
from gpuload.index.summary import Summary, UnevenTimesError
from gpuload.plan.sampling import Sampling


@pytest.fixture
def short(barcodes):
    return barcodes(frames=5, height=48, width=64)


@pytest.mark.parametrize("spelling", ["whole", "relative", "linked"])
def test_a_warm_start_makes_one_stat_a_file_and_reads_no_index(
    short, tmp_path, monkeypatch, builds, record_reads, spelling
):
    paths = copies(short, tmp_path / "videos", 20)
    len(loader_of(paths, tmp_path / "kept"))
    (tmp_path / "link").symlink_to("videos")
    monkeypatch.chdir(tmp_path)
    folder = {"whole": tmp_path / "videos", "relative": Path("videos"), "linked": Path("link")}
    clips = [Clip(folder[spelling] / path.name, 0.1, 0.4) for path in paths]
    len(loader_of(clips, tmp_path / "kept"))
    asked = Counter()

    def counting(function):
        return lambda path, **options: asked.update([Path(path)]) or function(path, **options)

    for name in ("stat", "lstat"):
        monkeypatch.setattr(os, name, counting(getattr(os, name)))
    loader = loader_of(clips, tmp_path / "kept")
    assert loader.describe().frames == 20 * 3
    of_videos = {path: n for path, n in asked.items() if "kept" not in path.parts}
    assert of_videos == {clip.path.absolute(): 1 for clip in clips}
    assert (len(builds), record_reads) == (20, [])
    monkeypatch.chdir("/")
    assert next(iter(loader)).lengths.tolist() == [3]


@pytest.mark.parametrize("name", ["h264_5994_faststart.mp4", "hevc_10bit.mkv", "h264_vfr.mp4"])
def test_a_summary_counts_as_its_index_does_or_says_that_it_cannot(name):
    index = build_index(CORPUS / name)
    summary, sampling = Summary.of(index), Sampling(None, None, None, "crop", "center", None)
    nudges_s = st.sampled_from([0, 1e-9, 4e-4, 1e-3, 1e-3 + 1e-9, 1.4e-3, 5e-3])
    edges_s = st.builds(float.__add__, st.sampled_from(index.times_s.tolist()), nudges_s)
    counted = []

    @given(st.lists(edges_s, min_size=2, max_size=2, unique=True).map(sorted))
    def check(span_s):
        clip = Clip(index.path, *span_s)
        try:
            counted.append(sampling.count(clip, summary))
        except UnevenTimesError:
            return
        assert counted[-1] == sampling.count(clip, index)

    check()
    assert sampling.count(Clip(index.path), summary) == len(index.times_s)
    assert counted or "vfr" in name


def test_uneven_times_are_counted_from_the_index(tmp_path):
    clips = [Clip(CORPUS / "h264_vfr.mp4", 0.3, end_s) for end_s in (0.5, 0.9, 1.4)]
    for _ in ("cold", "warm"):
        loader = loader_of(clips, tmp_path)
        assert loader.describe().frames == sum(int(batch.lengths) for batch in loader)


def test_indexes_are_read_by_several_threads_at_once(short, tmp_path, monkeypatch):
    paths = copies(short, tmp_path / "videos", 12)
    len(loader_of(paths, tmp_path))
    monkeypatch.setattr(store, "_MEMORY_FILES", 1)
    together, read = threading.Barrier(4), Pack.read
    monkeypatch.setattr(Pack, "read", lambda *given: (together.wait(30), read(*given))[1])
    assert middles(paths, tmp_path, num_workers=4) == [2] * 12


def test_rows_move_up_when_an_index_fails_in_the_loop(barcodes, tmp_path):
    videos = [barcodes(frames=5, first=first) for first in (0, 10, 20)]
    paths = [shutil.copy(video, tmp_path) for video in videos]
    len(loader_of(paths, tmp_path / "kept"))
    loader = loader_of(paths, tmp_path / "kept", num_frames=1, batch_size=3, on_error="skip")
    len(loader)
    shutil.rmtree(tmp_path / "kept")
    os.unlink(paths[0])
    with pytest.warns(UserWarning, match="no such file"):
        (batch,) = loader
    assert (numbers(batch), batch.indices.tolist()) == ([[12], [22]], [1, 2])


def test_slow_storage_is_asked_by_many_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(checking, "_SLOW_S", -1)
    names = [str(tmp_path / str(size)) for size in range(80)]
    for size, name in enumerate(names[:-1]):
        Path(name).write_bytes(bytes(size))
    *versions, missing = checking.versions_of(names, None)
    assert [version.size for version in versions] == list(range(79))
    assert isinstance(missing, FileNotFoundError)


def test_urls_are_checked_and_indexed_many_at_once(short, web, tmp_path, builds):
    urls = [web.put(f"{number}.mp4", short) for number in range(16)]
    together = threading.Barrier(16)

    def first_of_each_waits(seen):
        if [own.path for own in web.requests if own.method == seen.method].count(seen.path) == 1:
            together.wait(30)

    web.fault = first_of_each_waits
    assert len(loader_of([f"{url}?token=one" for url in urls], tmp_path, num_workers=1)) == 16
    web.fault = None
    web.reset()
    assert len(loader_of([f"{url}?token=two" for url in urls], tmp_path)) == 16
    assert (len(builds), len(web.requests)) == (16, 16)


def test_a_bucket_is_listed_in_place_of_a_request_for_each_file(short, s3, tmp_path):
    urls = [s3.put(f"a/{number}.mp4", short) for number in range(32)]
    len(loader_of(urls, tmp_path))
    s3.reset()
    assert len(loader_of(urls, tmp_path)) == 32
    assert len(s3.requests) == 1


@pytest.mark.slow
def test_processes_share_a_cold_start(short, tmp_path, builds):
    paths = copies(short, tmp_path / "videos", 96)
    built = in_processes(indexing.index_with_others, *[(paths, tmp_path, 3)] * 3)
    assert all(built)
    assert sorted(path for own in built for path in own) == sorted(paths)
    len(loader_of(paths, tmp_path))
    assert builds == []


@pytest.mark.slow
def test_what_a_killed_process_had_claimed_is_taken_over(short, tmp_path, builds):
    paths = copies(short, tmp_path / "videos", 40)
    assert in_processes(indexing.die_while_indexing, (paths, tmp_path, 20)) == [-signal.SIGKILL]
    assert list(tmp_path.glob("claims/*"))
    assert len(loader_of(paths, tmp_path)) == 40
    assert sorted(builds) == sorted(paths[16:])
