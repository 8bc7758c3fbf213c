"""The formulas of windows and views, at any rate, with nothing decoded."""

import math
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuload import Clip
from gpuload.index.build import build_index
from gpuload.index.summary import Summary, UnevenTimesError
from gpuload.plan.sampling import Sampling
from gpuload.plan.views import View

MS = Fraction(1, 1000)
RATES = st.sampled_from([10, 25, 30, 60, Fraction(30000, 1001)])
FILLS = st.sampled_from(["mask", "repeat_last", "wrap"])
VIEWS = st.integers(1, 10).flatmap(lambda n: st.builds(View, st.integers(0, n - 1), st.just(n)))
PLAIN = Sampling(None, None, None, "subsample", "center", None)


@pytest.fixture(scope="module")
def video(barcodes):
    """Makes the index of a video from the times at which its frames begin, and then its end."""
    index = build_index(barcodes())

    def with_edges(edges_s):
        *times_s, duration_s = map(float, edges_s)
        return replace(index, times_s=np.array(times_s), duration_s=duration_s)

    return with_edges


def even(frames, rate):
    return [Fraction(n) / rate for n in range(frames + 1)]


def take(clip, index, view=View(), seed=0, **options):  # noqa: B008
    sampling = replace(PLAIN, **options)
    frames = sampling.frames(clip, index, np.random.default_rng(seed), view).tolist()
    count = sampling.count(clip, index)
    assert min(count, sampling.most or count) == len(frames)
    with suppress(UnevenTimesError):
        assert sampling.count(clip, Summary.of(index)) == count
    return frames


def spread(view, slack):
    number, views = view
    return round(Fraction(number * slack, views - 1)) if views > 1 else slack // 2


@settings(max_examples=100)
@given(
    *(RATES, st.integers(0, 9), st.integers(1, 90), st.integers(0, 2)),
    *(st.integers(1, 16), st.integers(1, 8), FILLS, VIEWS),
)
def test_a_window_follows_its_formula_by_stride_and_by_time(
    video, rate, before, length, after, count, stride, fill, view
):
    edges = even(before + length + after, rate)
    clip = Clip("a", float(edges[before]), float(edges[before + length]))
    start = spread(view, max(length - (count - 1) * stride - 1, 0))
    places = [start + k * stride for k in range(count)]
    inside = [place for place in places if place < length]
    expected = {
        "mask": inside,
        "repeat_last": inside + inside[-1:] * (count - len(inside)),
        "wrap": [place % length for place in places],
    }[fill]
    for step in ({"stride": stride}, {"fps": float(rate / stride)}):
        frames = take(clip, video(edges), view, num_frames=count, fill=fill, **step)
        assert frames == [before + place for place in expected]


@pytest.mark.parametrize("step", [{"stride": 4}, {"fps": 7.5}, {"fps": 8}])
def test_a_random_window_starts_at_every_frame_that_leaves_room(video, step):
    index, options = video(even(61, 30)), {"num_frames": 13, "temporal": "random", **step}
    rows = [take(Clip("a"), index, seed=seed, **options) for seed in range(150)]
    span = 45 if step == {"fps": 8} else 48
    assert {row[0] for row in rows} == set(range(61 - span))
    assert {row[-1] - row[0] for row in rows} == {span}
    assert set().union(*rows) == set(range(61))


def test_with_jitter_every_frame_is_seen_and_none_past_the_end(video):
    index, clip = video(even(90, 30)), Clip("a", 10 / 30, 71 / 30)
    rows = [take(clip, index, seed=seed, fps=7.5, fps_jitter=True) for seed in range(30)]
    assert set(map(tuple, rows)) == {(*range(10 + shift, 70, 4), 70) for shift in range(4)}


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from([7, 20, 40, 330]), min_size=1, max_size=40),
    *(st.floats(0, 0.9), st.integers(1, 3000), st.integers(1, 8), st.sampled_from([2, 8, 25])),
    *(FILLS, VIEWS, st.integers(0, 9)),
)
def test_at_a_variable_rate_a_window_keeps_its_times_and_its_length(
    video, durations_ms, start_share, length_ms, count, fps, fill, view, seed
):
    *times, duration = edges = [n * MS for n in accumulate(durations_ms, initial=0)]
    start = int(start_share * duration / MS) * MS
    end = min(start + length_ms * MS, duration)
    clip, index = Clip("a", float(start), float(end)), video(edges)
    real = min(max(1, math.ceil((end - start - MS) * fps)), count)
    offsets = [Fraction(k, fps) for k in range(real)]
    latest = math.inf if (end, count) == (duration, 1) else end - MS - offsets[-1]
    starts = [time for time in times if start - MS <= time < latest and real == count] or [start]
    windows = [[sum(t <= own + k + MS for t in times) - 1 for k in offsets] for own in starts]

    options = {"num_frames": count, "fps": fps, "fill": fill}
    centred = take(clip, index, view, **options)
    drawn = take(clip, index, view, seed, temporal="random", **options)
    assert centred[:real] == windows[spread(view, len(windows) - 1)]
    assert drawn[:real] in windows
    jittered = take(clip, index, view, seed, fps_jitter=True, **options)
    assert len(centred) == len(drawn) == len(jittered) == (real if fill == "mask" else count)
    assert max(jittered) <= take(clip, index)[-1]

    own = take(clip, index)
    strided = take(clip, index, view, seed, num_frames=count, stride=3, temporal="random")
    assert strided == own[own.index(strided[0]) :: 3][:count]
    assert len(strided) == min(count, len(own[::3]))


@given(st.integers(1, 90), st.integers(1, 16), VIEWS)
def test_views_spread_over_a_clip_that_is_shortened(video, length, most, view):
    index, kept = video(even(length, 30)), min(length, most)
    start = spread(view, length - kept)
    cropped = take(Clip("a"), index, view, max_frames=most, overlong="crop")
    assert cropped == list(range(start, start + kept))
    share = Fraction(2 * view.number + 1, 2 * view.out_of)
    thinned = take(Clip("a"), index, view, max_frames=most)
    assert thinned == [int((k + share) * length / kept) for k in range(kept)]


def test_views_spread_over_each_part_of_num_frames(video):
    rows = [take(Clip("a"), video(even(60, 30)), View(v, 3), num_frames=3) for v in range(3)]
    assert rows == [[3, 23, 43], [10, 30, 50], [16, 36, 56]]
