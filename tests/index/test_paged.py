"""A clip of a long file reads little of its index, and a scan reads its file once."""

import shutil

import numpy as np
import pytest
from helpers.indexes import loader_of
from helpers.paths import CORPUS
from helpers.videos import numbers, record
from hypothesis import given
from hypothesis import strategies as st

from gpuload import Clip
from gpuload.index import storage
from gpuload.index.build import build_index
from gpuload.index.packs import paged, records
from gpuload.index.store import IndexStore
from gpuload.index.types import VideoFile
from gpuload.sources import blocks
from gpuload.sources.locations import Video

ARRAYS = ("positions", "keyframes", "times_s", "sizes", "order", "frame_packets")


@pytest.fixture
def small_pages(monkeypatch):
    """Short files then behave as those of many hours do."""
    monkeypatch.setattr(records, "_MOST_WHOLE_BYTES", 0)
    for module in (paged, records):
        monkeypatch.setattr(module, "PAGE_BYTES", 64)


@pytest.fixture(scope="module", params=[".mp4", ".ts"])
def long(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / f"a{request.param}"
    options = {"g": "6", "bf": "2", "preset": "ultrafast"}
    return record(path, options=options, stamps=range(1000), size=(48, 64))


def paged_index_of(path, folder):
    whole = IndexStore(folder).get(Video(path))
    return IndexStore(folder).index_of(VideoFile.of(whole)), whole


def test_paged_arrays_answer_as_whole_ones_do(small_pages, tmp_path):
    index, whole = paged_index_of(CORPUS / "h264_bpyramid.mp4", tmp_path)

    @given(st.sampled_from(ARRAYS), st.data())
    def check(name, data):
        own, right = getattr(index, name), getattr(whole, name)
        assert isinstance(own, paged.PagedArray)
        places = st.integers(-len(right), len(right) - 1)
        key = data.draw(places | st.slices(len(right) + 2) | st.lists(places, min_size=1))
        np.testing.assert_array_equal(own[key], right[key], strict=True)
        far = np.abs(np.array(data.draw(st.lists(places, min_size=1)))) * 2
        np.testing.assert_array_equal(own.take(far, mode="clip"), right.take(far, mode="clip"))
        np.testing.assert_array_equal(own + 1, right + 1)
        if name in ARRAYS[:3]:
            values = right[key] + data.draw(st.sampled_from([-1000, -0.001, 0, 0.001, 10**6]))
            for side in ("left", "right"):
                found = np.searchsorted(own, values, side)
                np.testing.assert_array_equal(found, right.searchsorted(values, side), strict=True)

    check()


def test_a_short_clip_reads_little_of_a_long_index(
    long, small_pages, tmp_path, record_reads, monkeypatch
):
    monkeypatch.setattr("gpuload.fetch.readers._NEAR_KEYFRAMES", 4)
    clips = [Clip(long, 20, 20.2)]
    len(loader_of(clips, tmp_path))
    assert [numbers(batch) for batch in loader_of(clips, tmp_path)] == [[[500, 501, 502, 503, 504]]]
    table, *pages = record_reads
    size = len(storage.to_bytes(build_index(long), 0))
    assert table == pytest.approx(size * 12 / 64, abs=12)
    assert sum(pages) < size / 10


@pytest.mark.parametrize("has_room", [True, False])
def test_an_index_that_is_much_used_is_held_whole(
    long, small_pages, tmp_path, monkeypatch, has_room
):
    if not has_room:
        monkeypatch.setattr("gpuload.index.store._MEMORY_BYTES", 1000 * storage.BYTES_A_PACKET)
    whole = IndexStore(tmp_path).get(Video(long))
    store, file = IndexStore(tmp_path), VideoFile.of(whole)
    for name in ARRAYS[:-1]:
        assert not store.is_at_hand(file)
        own = getattr(store.index_of(file), name)
        np.testing.assert_array_equal(own[:], getattr(whole, name))
    np.testing.assert_array_equal(store.index_of(file).frame_packets[:], whole.frame_packets)
    assert store.is_at_hand(file) == has_room


@pytest.mark.parametrize("mishap", ["spoilt", "deleted"])
def test_a_lost_page_is_made_good(long, small_pages, tmp_path, mishap):
    index, whole = paged_index_of(long, tmp_path / "kept")
    (pack,) = tmp_path.glob("kept/packs/*")
    if mishap == "deleted":
        shutil.rmtree(tmp_path / "kept")
    else:
        data = bytearray(pack.read_bytes())
        data[data.find(whole.times_s[500].tobytes())] ^= 1
        pack.write_bytes(data)
    assert index.times_s[500] == whole.times_s[500]
    assert not pack.exists()


@pytest.mark.parametrize("suffix", [".mkv", ".flv"])
def test_a_scan_reads_its_file_once_in_few_reads(tmp_path, reads, monkeypatch, suffix):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 64 << 10)
    options = {"g": "1", "qp": "1", "preset": "ultrafast"}
    path = record(tmp_path / f"a{suffix}", options=options, stamps=range(600), audio="aac")
    size = path.stat().st_size
    assert size > 8 * blocks._BLOCK_BYTES
    assert len(build_index(path).times_s) == 600
    assert len(reads) < 60
    assert sum(map(len, reads)) < size + 6 * blocks._BLOCK_BYTES
