"""Budgets, ranks and reports, through real videos."""

import time

import pytest
import torch
from helpers.videos import numbers

from gpuload import Clip, ClipError, VideoLoader

LENGTHS = [1, 9, 3, 20, 2, 7, 3, 12, 1, 5]


def clips_of(video, lengths=LENGTHS):
    return [Clip(video, n / 10, (n + length) / 10, n) for n, length in enumerate(lengths)]


@pytest.mark.parametrize("multiple", [1, 4])
@pytest.mark.slow
def test_ranks_share_right_frames_within_the_budget(case, multiple):
    options = {"frame_budget": 24, "pad_to_multiple_of": multiple, "shuffle": True, "world_size": 3}
    seen = []
    for rank in range(3):
        loader = case.loader(clips_of(case.video()), rank=rank, **options)
        batches = list(loader)
        assert len(batches) == len(loader)
        for batch in batches:
            rows, steps = batch.mask.shape
            assert rows * steps <= 24
            assert steps % multiple == 0
            assert not batch.video[~batch.mask].any()
            assert numbers(batch) == [list(range(n, n + LENGTHS[n])) for n in batch.labels.tolist()]
            seen += batch.labels.tolist()
        assert loader.mean_batch_size * len(loader) * 3 == pytest.approx(10)
    assert sorted(seen) == list(range(10))


def test_a_clip_longer_than_the_budget_follows_overlong(barcodes):
    options = {"frame_budget": 7, "pad_to_multiple_of": 2, "max_frames": 30}
    loader = VideoLoader([barcodes()], **options)
    with pytest.warns(
        UserWarning, match="1 of 1 clips .* the 6 that frame_budget allows"
    ) as caught:
        assert [numbers(batch) for batch in (*loader, *loader)] == [[[5, 15, 25, 35, 45, 55]]] * 2
    assert len(caught) == loader.describe().overlong == 1
    with pytest.raises(ClipError, match=r"has 60 frames.*frame_budget"):
        len(VideoLoader([barcodes()], overlong="error", **options))


def test_a_rank_with_no_clip_gets_a_filler_row(barcodes):
    (batch,) = VideoLoader(clips_of(barcodes(), [2, 2]), rank=2, world_size=3, batch_size=2)
    assert batch.video.shape == (1, 1, 3, 144, 192)
    fields = (batch.mask, batch.lengths, batch.indices, batch.labels)
    assert [field.tolist() for field in fields] == [[[False]], [0], [-1], [-100]]


def test_too_few_clips_for_drop_last_give_no_batch(barcodes):
    loader = VideoLoader([barcodes()], batch_size=2, drop_last=True)
    assert (len(loader), list(loader), loader.describe().frames) == (0, [], 0)


def test_describe_is_what_the_epoch_then_does(barcodes):
    loader = VideoLoader(clips_of(barcodes()), batch_size=3, shuffle=True, size=8, dtype=torch.half)
    for _ in range(2):
        said, batches = loader.describe(), list(loader)
        assert (said.clips, said.batches, said.frames) == (10, 4, sum(LENGTHS))
        assert said.largest_batch_bytes == max(batch.video.nbytes for batch in batches)
        places = sum(batch.mask.numel() for batch in batches)
        assert said.padding_share == pytest.approx(1 - sum(LENGTHS) / places)
        assert f"{said.padding_share:.1%} padding" in str(said)


def test_stats_put_time_where_it_was_spent(barcodes, monkeypatch):
    now = [0.0]

    def tick():  # A clock that only this test moves far.
        now[0] += 1e-3
        return now[0]

    def spend(seconds):
        now[0] += seconds

    monkeypatch.setattr(time, "perf_counter", tick)
    clips = clips_of(barcodes(), [2, 2])
    loader = VideoLoader(clips, num_workers=0, transform=lambda batch: spend(100))
    for _ in loader:
        spend(300)
    stats = loader.stats()
    assert stats.waited_by_stage_s["transform"] == pytest.approx(200, abs=1)
    assert (stats.waited_s, stats.working_s) == pytest.approx((200, 600), abs=1)
    assert all(seconds > 0 for seconds in stats.waited_by_stage_s.values())
    assert "25% of the time" in str(stats)


@pytest.mark.slow
def test_iterators_and_loaders_do_not_disturb_each_other(case):
    def make(**options):
        return case.loader(
            clips_of(case.video()), frame_budget=24, size=32, crop="random", **options
        )

    alone = make(shuffle=True)
    expected = [list(alone), list(alone), list(make())]
    shared = make(shuffle=True)
    iterators = [iter(shared), iter(shared), iter(make())]
    for step in range(max(map(len, expected))):
        for iterator, batches in zip(iterators, expected, strict=True):
            if step < len(batches):
                assert next(iterator).video.equal(batches[step].video)
        next(iter(make()))  # A look at another loader, which is then dropped.
