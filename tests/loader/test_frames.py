"""Every frame, mask, length and label is the right one, on every backend."""

import numpy as np
import pytest
import torch
from helpers.videos import FPS, FRAMES, HEIGHT, WIDTH, numbers

from gpuload import Clip
from gpuload.fetch import cuts


def test_a_path_gives_every_frame(case):
    batch = case.batch([case.video()])
    assert batch.video.shape == (1, FRAMES, 3, HEIGHT, WIDTH)
    assert batch.video.dtype == torch.uint8
    assert numbers(batch) == [list(range(FRAMES))]
    assert batch.labels is None


def test_short_clips_are_padded_and_masked(case):
    batch = case.batch([Clip(case.video(), 1.0, 1.3), Clip(case.video(), 2.5, 2.6)])
    assert numbers(batch) == [[10, 11, 12], [25]]
    assert batch.mask.tolist() == [[True, True, True], [True, False, False]]
    assert batch.lengths.tolist() == [3, 1]
    assert not batch.video[1, 1:].any()
    np.testing.assert_allclose(batch.times_s, [[1.0, 1.1, 1.2], [2.5, np.nan, np.nan]])


@pytest.mark.parametrize(
    ("span", "options", "expected"),
    [
        ((1.0, 2.0), {"fps": 4}, [10, 12, 15, 17]),
        ((1.1, 1.3), {"fps": 25}, [11, 11, 11, 12, 12]),
        ((0.0, None), {"fps": 0.4}, [0, 25, 50]),
        ((1.23, 1.27), {}, [12]),
        ((5.7, 99.0), {}, [57, 58, 59]),
        ((0.0, 6.0), {"num_frames": 3}, [10, 30, 50]),
        ((2.0, 2.2), {"num_frames": 4}, [20, 20, 21, 21]),
    ],
)
def test_sampling(case, span, options, expected):
    batch = case.batch([Clip(case.video(), *span)], **options)
    assert numbers(batch) == [expected]
    np.testing.assert_allclose(batch.times_s[0], np.array(expected) / FPS)


def test_every_frame_can_be_taken_alone(case):
    clips = [Clip(case.video(), n / FPS, (n + 1) / FPS) for n in range(FRAMES)]
    assert numbers(case.batch(clips)) == [[n] for n in range(FRAMES)]


@pytest.mark.parametrize("shuffle", [False, True])
def test_rows_keep_their_frames_and_labels(case, shuffle):
    rng = np.random.default_rng(0)
    clips, expected = [], []
    for row in range(14):
        first, start, length = 1000 * (row % 3), int(rng.integers(40)), int(rng.integers(1, 20))
        label = {"verb": row, "where": [row / 2, 1.0]}
        clips.append(Clip(case.video(first=first), start / FPS, (start + length) / FPS, label))
        expected.append(list(range(first + start, first + start + length)))

    order = []
    for batch in case.loader(clips, batch_size=4, shuffle=shuffle):
        rows = batch.indices.tolist()
        assert numbers(batch) == [expected[row] for row in rows]
        assert batch.lengths.tolist() == [len(expected[row]) for row in rows]
        assert batch.labels["verb"].tolist() == rows
        assert batch.labels["where"].tolist() == [[row / 2, 1.0] for row in rows]
        assert not batch.video[~batch.mask].any()
        order += rows
    assert sorted(order) == list(range(14))
    assert (order != sorted(order)) == shuffle


def test_a_long_clip_is_put_together_from_its_cuts(case, monkeypatch):
    clips = [Clip(case.video(), 0.35), Clip(case.video(first=1000), 1.0, 1.4)]
    whole = case.batch(clips, fps=13)
    monkeypatch.setattr(cuts, "_CUT_PIXELS", 1)
    split = case.batch(clips, fps=13)
    assert numbers(split)[0] == [int((0.351 + k / 13) * FPS) for k in range(74)]
    assert split.video.equal(whole.video)


def test_content_does_not_depend_on_threads(case):
    clips = [Clip(case.video(), start / 2, start / 2 + 0.2 + start / 5) for start in range(9)]
    options = {"num_frames": 3, "temporal": "random", "size": 64, "crop": "random_resized"}
    options |= {"flip": 0.5, "shuffle": True, "batch_size": 4, "seed": 3}
    first, *others = (
        list(case.loader(clips, num_workers=workers, prefetch=prefetch, **options))
        for workers, prefetch in [(0, 0), (1, 1), (5, 3)]
    )
    for other in others:
        for a, b in zip(first, other, strict=True):
            assert a.indices.equal(b.indices)
            assert a.video.equal(b.video)


def test_no_buffer_is_reused_under_a_batch(case):
    clips = [Clip(case.video(), n / FPS, (n + 2) / FPS) for n in range(12)]
    with case.loader(clips) as loader:
        kept = list(loader)
    assert [numbers(batch) for batch in kept] == [[[n, n + 1]] for n in range(12)]
