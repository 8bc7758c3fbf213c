"""on_error="skip"."""

import errno
import shutil

import pytest
import torch
from helpers.videos import numbers, remux, ruin

from gpuload import Clip, ClipError, VideoLoader
from gpuload._common.errors import BadVideoError
from gpuload.decode import pyav
from gpuload.decode.decord import DecordBackend
from gpuload.nn import RecurrentAttention

pytestmark = pytest.mark.filterwarnings("ignore:Skipping")


def test_bad_rows_are_left_out_and_the_rest_keep_their_labels(case, tmp_path):
    ruined = case.ruined(tmp_path / "ruined.mp4", height=240, width=160)
    clips = [
        Clip(tmp_path / "gone.mp4", label=0),
        Clip(case.video(), 1.0, 1.2, label=1),
        Clip(ruined, 1.2, 3.0, label=2),
        Clip(case.video(), 99, label=3),
        Clip(case.video(), 2.0, 2.1, label=4),
    ]
    batch = case.batch(clips, on_error="skip")
    assert numbers(batch) == [[10, 11], [20]]
    assert batch.labels.tolist() == batch.indices.tolist() == [1, 4]
    assert [error.clip for error in batch.errors] == [clips[0], clips[2], clips[3]]
    assert batch.video.equal(case.batch([clips[1], clips[4]]).video)
    assert batch.video.is_contiguous()


def test_one_warning_a_file_and_a_count_in_stats(barcodes, tmp_path):
    ruined = remux(barcodes(), tmp_path / "ruined.mp4", ruin)
    bad = [Clip(path, 1.2, end_s) for path in (ruined, tmp_path / "gone.mp4") for end_s in (3, 4)]
    clips = [Clip(barcodes(), 0, 0.3), *bad]
    loader = VideoLoader(clips, batch_size=2, on_error="skip", device="cpu")
    with pytest.warns(UserWarning, match="Skipping") as caught:
        errors = [len(batch.errors) for _ in range(2) for batch in loader]
    assert errors == [1, 2, 1] * 2
    assert len(caught) == 2
    stats = loader.stats()
    assert (stats.batches, stats.clips, stats.frames, stats.skipped) == (6, 2, 6, 8)
    assert "8 clips skipped" in str(stats)
    assert loader.describe().unreadable == 2


def test_a_batch_with_no_row_left_is_one_filler_row(barcodes, tmp_path):
    label = {"verb": 1, "box": [0.5, 0.5]}
    clips = [Clip(tmp_path / "gone.mp4", label=label), Clip(barcodes(), label=label)]
    loader = VideoLoader(clips, size=(8, 6), dtype=torch.float16, on_error="skip", device="cpu")
    batch, _ = loader
    torch.testing.assert_close(batch.video, torch.zeros(1, 1, 3, 8, 6, dtype=torch.float16))
    fields = (batch.mask, batch.lengths, batch.indices, batch.labels["verb"], batch.labels["box"])
    assert [field.tolist() for field in fields] == [[[False]], [0], [-1], [-100], [[0.0, 0.0]]]
    assert batch.times_s.isnan().all()
    assert (
        RecurrentAttention({"verb": 2})(batch.video, batch.mask, batch.sizes).loss(batch.labels)
        == 0
    )


@pytest.mark.parametrize(
    ("clips", "share", "allowed"), [(200, None, 20), (30, None, 10), (3, None, 2), (10, 0.3, 3)]
)
def test_too_many_failures_raise_before_the_first_batch(barcodes, tmp_path, clips, share, allowed):
    def loader(bad):
        paths = [tmp_path / "gone.mp4"] * bad + [barcodes()] * (clips - bad)
        return VideoLoader(paths, on_error="skip", max_error_share=share)

    assert len(loader(allowed)) == clips
    with pytest.raises(
        ClipError, match=rf"(?s)no such file.*{allowed + 1} of {clips}.*max_error_share"
    ):
        len(loader(allowed + 1))


@pytest.mark.parametrize(
    ("clips", "ranks", "allowed"), [(100, 1, 10), (100, 8, 10), (3000, 20, 15)]
)
def test_a_mount_that_is_lost_part_way_stops_the_epoch(barcodes, tmp_path, clips, ranks, allowed):
    path = shutil.copy(barcodes(frames=1), tmp_path / "a.mp4")
    loader = VideoLoader([path] * clips, rank=0, world_size=ranks, on_error="skip", num_workers=0)
    batches = iter(loader)
    next(batches)
    path.unlink()
    with pytest.raises(ClipError, match=f"{allowed + 1} of {clips:,} clips have failed"):
        list(batches)
    assert loader.stats().skipped == allowed


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "error",
    [MemoryError(), KeyboardInterrupt(), OSError(errno.EMFILE, "Too many open files")],
    ids=repr,
)
def test_trouble_of_the_process_is_not_blamed_on_a_clip(barcodes, monkeypatch, error, workers):
    def fail(*_):
        raise error

    monkeypatch.setattr(pyav, "new_decoder", fail)
    options = {"on_error": "skip", "max_error_share": 1, "num_workers": workers}
    with pytest.raises(type(error)):
        list(VideoLoader([barcodes()], backend="pyav", **options))


@pytest.mark.needs("decord")
def test_auto_gives_pyav_the_clips_that_decord_fails_on(barcodes, monkeypatch):
    pictures = DecordBackend.pictures

    def fail_late(self, task):
        first = next(pictures(self, task))
        yield first._replace(pixels=first.pixels * 0)
        raise BadVideoError("gave up")

    monkeypatch.setattr(DecordBackend, "pictures", fail_late)
    assert numbers(*VideoLoader([Clip(barcodes(), 1, 1.3)], device="cpu")) == [[10, 11, 12]]
