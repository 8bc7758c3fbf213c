"""Which frames, boxes and batches are chosen."""

import math
from fractions import Fraction

import pytest
import torch
from helpers.videos import FPS, FRAMES, HEIGHT, WIDTH, numbers
from hypothesis import given
from hypothesis import strategies as st

from gpuload import Clip, ClipError, VideoLoader

MS = Fraction(1, 1000)


def load(clips, **options):
    (batch,) = VideoLoader(clips, batch_size=len(clips), backend="pyav", device="cpu", **options)
    return batch


def on_screen(time):
    return min(math.floor((time + MS) * FPS), FRAMES - 1)


@given(
    start_ms=st.integers(0, 5999),
    length_ms=st.integers(1, 3000),
    fps=st.sampled_from([None, 1, 3, 8, 10, 24]),
)
def test_frames_follow_the_rule_in_exact_arithmetic(barcodes, start_ms, length_ms, fps):
    start = start_ms * MS
    end = min(start + length_ms * MS, Fraction(FRAMES, FPS))
    if fps is None:
        inside = [n for n in range(FRAMES) if start - MS <= Fraction(n, FPS) < end - MS]
        expected = inside or [on_screen(start)]
    else:
        count = max(1, math.ceil((end - start - MS) * fps))
        expected = [on_screen(start + Fraction(k, fps)) for k in range(count)]
    clip = Clip(barcodes(), start_ms / 1000, (start_ms + length_ms) / 1000)
    assert numbers(load([clip], fps=fps)) == [expected]


def test_random_frames_come_one_from_each_part(barcodes):
    rows = numbers(load([Clip(barcodes(), 1.0, 1.9)] * 40, num_frames=3, temporal="random"))
    parts = [set(column) for column in zip(*rows, strict=True)]
    assert parts == [{10, 11, 12}, {13, 14, 15}, {16, 17, 18}]


@pytest.mark.parametrize(
    ("overlong", "expected"), [("subsample", [7, 22, 37, 52]), ("crop", [28, 29, 30, 31])]
)
def test_overlong_clips_are_shortened_with_one_warning(barcodes, overlong, expected):
    clips = [barcodes(), Clip(barcodes(), 0, 0.4), barcodes()]
    with pytest.warns(
        UserWarning, match="2 of 3 clips have more frames than max_frames=4"
    ) as caught:
        batch = load(clips, max_frames=4, overlong=overlong)
    assert len(caught) == 1
    assert numbers(batch) == [expected, [0, 1, 2, 3], expected]


@pytest.mark.filterwarnings("ignore:.*max_frames")
def test_a_random_window_can_lie_anywhere_in_the_clip(barcodes):
    clips = [Clip(barcodes(), 1.0, 1.5)] * 30
    rows = numbers(load(clips, max_frames=3, overlong="crop", temporal="random"))
    assert set(map(tuple, rows)) == {(10, 11, 12), (11, 12, 13), (12, 13, 14)}


def test_overlong_can_be_an_error(barcodes):
    with pytest.raises(ClipError, match="has 60 frames, more than max_frames=59"):
        load([barcodes()], max_frames=59, overlong="error")


@pytest.mark.parametrize(
    ("options", "size", "box"),
    [
        ({"short_side": 100}, [100, 133], [0, 0, WIDTH, HEIGHT]),
        ({"short_side": 101}, [101, 135], [0, 0, WIDTH, HEIGHT]),
        ({"size": 72}, [72, 72], [24, 0, 168, 144]),
        ({"size": (24, 96)}, [24, 96], [0, 48, 192, 96]),
        ({"short_side": 72, "size": 36}, [36, 36], [60, 36, 132, 108]),
        ({"size": (50, 20), "crop": "stretch"}, [50, 20], [0, 0, WIDTH, HEIGHT]),
    ],
)
def test_sizes_and_boxes(barcodes, options, size, box):
    batch = load([barcodes(frames=1)], **options)
    assert list(batch.video.shape[3:]) == batch.sizes[0].tolist() == size
    assert batch.boxes[0].tolist() == box


def test_random_crops_reach_every_position(barcodes):
    batch = load([barcodes(frames=1)] * 60, short_side=HEIGHT, size=(142, 190), crop="random")
    corners = {(x0, y0) for x0, y0, *_ in batch.boxes.tolist()}
    assert corners == {(x, y) for x in range(3) for y in range(3)}


def test_random_resized_boxes_keep_to_their_ranges(barcodes):
    options = {"crop": "random_resized", "crop_scale": (0.2, 0.5), "crop_ratio": (1.0, 2.0)}
    x0, y0, x1, y1 = load([barcodes(frames=1)] * 100, size=64, **options).boxes.T
    assert ((x0 >= 0) & (y0 >= 0) & (x1 <= WIDTH) & (y1 <= HEIGHT)).all()
    share, ratio = (x1 - x0) * (y1 - y0) / (WIDTH * HEIGHT), (x1 - x0) / (y1 - y0)
    assert [share.min(), share.max()] == pytest.approx([0.2, 0.5], abs=0.02)
    assert [ratio.min(), ratio.max()] == pytest.approx([1.0, 2.0], abs=0.06)


def test_flip_is_a_probability(barcodes):
    assert 30 < load([barcodes(frames=1)] * 200, size=8, flip=0.25).flipped.sum() < 70


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[0], [1], [2], [3], [4]]),
        ({"batch_size": 2}, [[0, 1], [2, 3], [4]]),
        ({"batch_size": 2, "drop_last": True}, [[0, 1], [2, 3]]),
        ({"batch_size": 9}, [[0, 1, 2, 3, 4]]),
    ],
)
def test_batches_and_len(barcodes, options, expected):
    loader = VideoLoader([barcodes(frames=1)] * 5, **options)
    assert len(loader) == loader.describe().batches == len(expected)
    assert [batch.indices.tolist() for batch in loader] == expected


def test_seed_and_epoch_are_the_only_randomness(barcodes):
    def make(seed):
        clips = [barcodes(frames=1)] * 12
        return VideoLoader(clips, size=32, crop="random", batch_size=12, shuffle=True, seed=seed)

    def draw(loader):
        (batch,) = loader
        return batch.indices.tolist(), batch.boxes[batch.indices.argsort()].tolist()

    loader, global_state = make(1), torch.get_rng_state()
    first, second = draw(loader), draw(loader)
    assert torch.get_rng_state().equal(global_state)
    assert draw(make(1)) == first
    for other in (second, draw(make(2))):
        assert other[0] != first[0]
        assert other[1] != first[1]

    iter(loader)  # Takes no epoch, as it is never advanced.
    early = iter(loader)
    loader.set_epoch(1)
    assert draw(early) == second
