from fractions import Fraction

import numpy as np
import pytest
from helpers.paths import CORPUS
from helpers.videos import numbers, record
from hypothesis import given
from hypothesis import strategies as st

from gpuload import Clip, ClipError, ClipSet, VideoLoader
from gpuload.clips.windows import WindowRule

TAILS = ["keep", "drop", "align"]


def one_by_one(duration, length, step, tail):
    spans = [(start, start + length) for start in range(0, duration - length + 1, step)]
    if tail == "drop" or (spans and spans[-1][1] == duration):
        return spans
    start = len(spans) * step if tail == "keep" else max(duration - length, 0)
    return spans + [(start, duration)] * (start < duration)


@pytest.mark.parametrize("tail", TAILS)
@given(st.lists(st.integers(0, 30), min_size=1), st.integers(1, 9), st.integers(1, 9))
def test_spans_equal_those_of_a_loop(tail, durations, length, step):
    found = WindowRule(length, step, tail).all_spans(durations)
    assert all(column.dtype == np.int64 for column in found)
    assert list(zip(*found, strict=True)) == [
        (clip, *span)
        for clip, duration in enumerate(durations)
        for span in one_by_one(duration, length, step, tail)
    ]


def spans(clips):
    return [(clip.start_s, clip.end_s) for clip in clips]


@pytest.mark.parametrize(
    ("tail", "last"), [("keep", [range(40, 60)]), ("drop", []), ("align", [range(35, 60)])]
)
def test_windows_of_a_whole_video_hold_its_frames(barcodes, tail, last):
    windows = ClipSet([barcodes()]).windows(length_s=2.5, step_s=2, tail=tail)
    (batch,) = VideoLoader(windows, batch_size=3)
    assert numbers(batch) == [list(frames) for frames in (range(25), range(20, 45), *last)]


@pytest.fixture(scope="module")
def ntsc(tmp_path_factory):
    """60 frames last 2.002 s."""
    return record(tmp_path_factory.mktemp("ntsc") / "a.mp4", "h264", rate=Fraction(30000, 1001))


@pytest.mark.parametrize("tail", TAILS)
def test_a_tail_in_which_no_frame_starts_gives_no_window(ntsc, tail):
    assert spans(ClipSet([ntsc]).windows(length_s=1, tail=tail)) == [(0, 1), (1, 2)]
    up_to_frame_45 = Clip(ntsc, 0, 1.5015)
    assert spans(ClipSet([up_to_frame_45]).windows(length_s=1.5, tail=tail)) == [(0, 1.5)]


@pytest.mark.parametrize("rate", [Fraction(30000, 1001), 2000])
def test_abutting_windows_hold_each_frame_of_their_clip_once(tmp_path, rate):
    path, frame_s = record(tmp_path / "a.mp4", "h264", stamps=range(21), rate=rate), 1 / rate
    ends_s = [None, *(float(n * frame_s) for n in (10, 10.01, 10.5, 15.3, 15.99, 16))]
    clips = ClipSet(Clip(path, 0, end_s) for end_s in ends_s)
    windows = clips.windows(length_s=float(5 * frame_s))
    found = [[] for _ in clips]
    for window, frames in zip(windows, numbers(*VideoLoader(windows, batch_size=99)), strict=True):
        found[window.meta["window_of"]] += frames
    assert found == numbers(*VideoLoader(clips, batch_size=99))


def test_dropping_tails_says_when_whole_clips_go(barcodes):
    clips = ClipSet([Clip(barcodes(), 0, 2), Clip("absent.mp4", 0, 1.9)])
    with pytest.warns(UserWarning, match="leaves out 1 of 2 clips, such as one of absent.mp4"):
        assert spans(clips.windows(length_s=2, tail="drop")) == [(0, 2)]


def test_windows_keep_labels_meta_and_classes_and_name_their_clip(barcodes):
    clips = ClipSet([Clip(barcodes(), label=9), Clip(barcodes(), 1, 3, 2, {"who": "a"})])
    windows = clips[::-1].windows(length_s=1.5).filter(lambda clip: clip.label == 2)
    assert spans(windows) == [(1, 2.5), (2.5, 3)]
    assert [window.meta for window in windows] == [{"who": "a", "window_of": 0}] * 2
    assert (windows.classes, clips[1].meta) == (clips.classes, {"who": "a"})


@pytest.mark.parametrize("tail", TAILS)
def test_windows_do_not_drift(tail):
    windows = ClipSet([Clip("absent.mp4", 0.7, 1000.7)]).windows(length_s=0.1, tail=tail)
    assert spans(windows) == [(n / 10, (n + 1) / 10) for n in range(7, 10007)]


def test_no_window_starts_past_the_end_of_the_video(barcodes):
    windows = ClipSet([Clip(barcodes(), 4, 7.5)]).windows(length_s=1)
    assert spans(windows) == [(4, 5), (5, 6)]
    with pytest.raises(ClipError, match="starts past the end"):
        ClipSet([Clip(barcodes(), 6, 7)]).windows(length_s=1)


def test_videos_of_unknown_length_are_reported_together():
    clips = ClipSet(["absent.mp4", CORPUS / "broken_truncated_faststart.mp4"])
    with pytest.raises(ClipError, match=r"(?s)absent.mp4.*no such file.*broken_truncated"):
        clips.windows(length_s=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"length_s": 0}, "length_s"),
        ({"length_s": 1, "step_s": float("nan")}, "step_s"),
        ({"length_s": 1, "tail": "pad"}, "tail"),
        ({"length_s": 0.001}, "more than 20,000,000 windows"),
    ],
)
def test_wrong_window_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ClipSet([Clip("absent.mp4", 0, 1e6)]).windows(**options)
