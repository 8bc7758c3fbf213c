"""A row of the plan is its own thing, so that one clip can be several rows."""

import pytest
from helpers.videos import numbers, remux, ruin

from gpuload import Clip, VideoLoader
from gpuload.plan.choosing import Pick
from gpuload.plan.packing import Batches

OPTIONS = {"max_frames": 2, "overlong": "crop", "temporal": "random", "size": 96, "crop": "random"}

pytestmark = pytest.mark.filterwarnings("ignore:.*more frames than", "ignore:Skipping")


def twelve_rows_of_the_first_clip(monkeypatch):
    monkeypatch.setattr(Batches, "picks", lambda *_: [Pick(0, key) for key in range(12)])


def test_each_row_of_a_clip_has_the_draws_of_its_own_key(case, monkeypatch):
    clip = Clip(case.video(), label=5)
    expected = case.batch([clip] * 12, **OPTIONS)
    twelve_rows_of_the_first_clip(monkeypatch)
    batch = case.batch([clip], **OPTIONS)
    assert (batch.indices.tolist(), batch.labels.tolist()) == ([0] * 12, [5] * 12)
    assert len(batch.times_s[:, 0].unique()) > 6
    assert batch.video.equal(expected.video)


def test_rows_of_one_clip_fail_each_by_itself(barcodes, tmp_path, monkeypatch):
    clip = Clip(remux(barcodes("vp9"), tmp_path / "ruined.mp4", ruin), 1.2, 3.0)
    options = {"max_frames": 2, "overlong": "crop", "temporal": "random", "device": "cpu"}
    twelve_rows_of_the_first_clip(monkeypatch)
    (whole,) = VideoLoader([Clip(barcodes("vp9"), 1.2, 3.0)], **options)
    spared = [row for row in numbers(whole) if row[-1] < 19 or row[0] >= 24]
    assert 0 < len(spared) < 12
    batch = next(iter(VideoLoader([clip] * 12, on_error="skip", **options)))
    assert numbers(batch) == spared
    assert len(batch.errors) == 12 - len(spared)
