"""What tolerance_s promises, and the packets that it saves, as fetching counts them."""

from itertools import pairwise, product

import numpy as np
import pytest
from helpers.paths import CORPUS
from helpers.videos import record

from gpuload.fetch.packets import fetch_alone
from gpuload.fetch.types import RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.build import build_index
from gpuload.index.packs import paged, records
from gpuload.index.store import IndexStore
from gpuload.index.types import VideoFile
from gpuload.plan.tolerance import cheaper_frames
from gpuload.sources.locations import Video

FILES = [
    *("h264_bpyramid.mp4", "h264_open_gop.mp4", "h264_cut_editlist.mp4", "h264_vfr.mp4"),
    *("hevc_open_gop.mp4", "mpeg2.mpg", "vp8_altref.webm", "h264_single_keyframe.mkv"),
]


@pytest.fixture(scope="module")
def ibbp(tmp_path_factory):
    """It has 25 frames a second, a keyframe every 13, and a P picture at every third after that."""
    settings = "keyint=13:min-keyint=13:scenecut=0:bframes=2:b-adapt=0:b-pyramid=none"
    options = {"x264-params": settings, "preset": "ultrafast"}
    path = tmp_path_factory.mktemp("ibbp") / "a.mp4"
    return build_index(record(path, options=options, stamps=range(650), size=(48, 64)))


def packets(frames, index):
    part = RowPart(0, 0, np.sort(frames), None)
    task = fetch_alone(part, VideoFile.of(index), index, Entry.OPEN)
    return sum(len(run.packets) for run in task.runs)


def swapped(frames, index, tolerance_s, own=None):
    return cheaper_frames(np.array(frames), own or range(len(index.times_s)), index, tolerance_s)


@pytest.mark.parametrize("name", FILES)
def test_frames_stay_near_apart_and_in_order_and_never_cost_more(name):
    index, rng = build_index(CORPUS / name), np.random.default_rng(0)
    count, before, after = len(index.times_s), 0, 0
    for turn in range(24):
        first, last = np.sort(rng.integers(count, size=2))
        own = range(first, last + 1)
        frames = rng.choice(own, rng.integers(1, 12)) if turn % 2 else own[:: rng.integers(1, 6)]
        frames = np.array(frames[: rng.integers(1, 30)])
        tolerance_s = rng.choice([0.5, 1, 2, 3, 5, 9, 1e9]) * index.duration_s / count
        taken = swapped(frames, index, tolerance_s, own)

        assert np.abs(index.times_s[taken] - index.times_s[frames]).max() <= tolerance_s + 1e-9
        assert set(taken) <= set(own)
        assert (np.sign(taken[:, None] - taken) == np.sign(frames[:, None] - frames)).all()
        exact, near = packets(frames, index), packets(taken, index)
        assert near <= exact
        before, after = before + exact, after + near
    assert after < 0.9 * before


def test_it_comes_near_the_best_choice(ibbp):
    def needed(choice):
        references = (range(frame - frame % 13, frame + 3, 3) for frame in choice)
        return len(set(choice).union(*references))

    rng, fewest, found = np.random.default_rng(0), 0, 0
    for _ in range(60):
        frames, reach = np.unique(rng.integers(5, 35, size=3)), rng.integers(1, 6)
        choices = product(*(range(frame - reach, frame + reach + 1) for frame in frames))
        fewest += min(needed(own) for own in choices if all(a < b for a, b in pairwise(own)))
        found += packets(swapped(frames, ibbp, reach / 25), ibbp)
    assert fewest <= found <= 1.05 * fewest


@pytest.mark.parametrize(
    ("frames", "tolerance_s", "taken"),
    [
        ([5, 21, 45], 0.2, [0, 26, 42]),  # Back, on, and to the first P picture in reach.
        ([11, 14, 17], 0.2, [13, 14, 16]),  # They share a keyframe.
        ([2, 12, 40], 60, [0, 13, 39]),  # The nearest keyframe will do.
        ([14, 17, 23], 0.08, [16, 19, 22]),  # B pictures give way.
        ([14, 19], 0.2, [13, 16]),
        ([21, 5, 21, 0], 0.2, [26, 3, 26, 0]),
        ([8, 9, 10, 11, 12], 0.12, [5, 6, 7, 8, 9]),  # Going on to 13 and 14 would cost more.
        ([5, 21], 0.039, [5, 21]),
    ],
)
def test_what_it_chooses_never_changes(ibbp, frames, tolerance_s, taken):
    assert swapped(frames, ibbp, tolerance_s).tolist() == taken


def test_rows_with_nothing_to_gain_stay_as_they_are(ibbp):
    for frames, own in [(range(5, 600), range(5, 600)), (range(13, 39), None)]:
        assert swapped(frames, ibbp, 0.5, own).tolist() == list(frames)
    intra = build_index(CORPUS / "h264_all_intra.mov")
    assert swapped([3, 9, 4], intra, 5).tolist() == [3, 9, 4]


def test_a_frame_that_began_before_the_clip_may_stay_but_goes_no_further_back(ibbp):
    assert swapped([3, 6], ibbp, 0.12, own=range(4, 10)).tolist() == [3, 6]


def test_only_the_pages_near_the_frames_are_read(ibbp, tmp_path, monkeypatch, record_reads):
    monkeypatch.setattr(records, "_MOST_WHOLE_BYTES", 0)
    for module in (paged, records):
        monkeypatch.setattr(module, "PAGE_BYTES", 64)
    file = VideoFile.of(IndexStore(tmp_path).get(Video(ibbp.path)))
    index, frames = IndexStore(tmp_path).index_of(file), [21, 330, 649]
    assert isinstance(index.order, paged.PagedArray)
    record_reads.clear()
    assert swapped(frames, index, 0.5).tolist() == swapped(frames, ibbp, 0.5).tolist() != frames
    assert 0 < sum(record_reads) < ibbp.order.nbytes
