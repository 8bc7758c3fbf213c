"""views=: one clip as several adjacent rows."""

import pytest
import torch
from helpers.videos import numbers, remux, ruin

from gpuload import Clip, ClipError, VideoLoader, collate

pytestmark = pytest.mark.filterwarnings("ignore:Skipping", "ignore:.*have more frames")

RANDOM = {"num_frames": 4, "temporal": "random", "size": 16, "crop": "random_resized", "flip": 0.5}


def clips_of(video, count):
    return [Clip(video, 0, 0.5 + 0.3 * n, label=n) for n in range(count)]


def loader_of(clips, **options):
    return VideoLoader(clips, device="cpu", backend="pyav", num_workers=0, **options)


def test_a_clip_becomes_adjacent_rows_of_one_batch(barcodes):
    loader = loader_of(clips_of(barcodes(), 3), views=(2, 3), batch_size=2, num_frames=2)
    first, second = loader
    assert first.indices.tolist() == first.labels.tolist() == [0] * 6 + [1] * 6
    assert first.views.tolist() == [0, 1, 2, 3, 4, 5] * 2
    assert first.to("meta").views.dtype == torch.int64
    assert first.to("meta").views.is_cpu
    assert second.indices.tolist() == [2] * 6
    assert loader.mean_batch_size == 9
    described, stats = loader.describe(), loader.stats()
    assert (described.clips, described.frames) == (stats.clips, stats.frames) == (3, 36)
    assert (described.largest_batch_bytes, described.padding_share) == (first.video.nbytes, 0)


def test_without_views_every_row_is_view_0(barcodes):
    (batch,) = loader_of(clips_of(barcodes(), 2), batch_size=2)
    assert batch.views.tolist() == collate(batch.unpadded()).views.tolist() == [0, 0]


def test_each_row_draws_for_itself_but_a_windows_crops_share_its_frames(barcodes):
    (batch,) = loader_of([barcodes()], views=(3, 2), **RANDOM)
    assert batch.times_s[::2].equal(batch.times_s[1::2])
    assert len(batch.times_s.unique(dim=0)) == 3
    assert len(batch.boxes.unique(dim=0)) == 6
    (alone,) = loader_of([barcodes()], **RANDOM)
    assert alone.video.equal(batch.video[:1])


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_budget_counts_every_row(barcodes, shuffle):
    options = {"frame_budget": 50, "pad_to_multiple_of": 3, "shuffle": shuffle, "size": 8}
    loader = loader_of(clips_of(barcodes(), 6), views=3, **options)
    batches = list(loader)
    assert len(batches) == len(loader)
    assert max(batch.mask.numel() for batch in batches) == 45
    lengths = torch.cat([batch.lengths for batch in batches]).view(6, 3)
    assert sorted(lengths.tolist()) == [[n] * 3 for n in (5, 8, 11, 14, 15, 15)]


def test_the_byte_limit_counts_every_row(barcodes):
    options = {"num_frames": 2, "size": 8, "max_batch_bytes": 2 * 2 * 3 * 8 * 8}
    assert len(loader_of([barcodes()], views=2, **options)) == 1
    with pytest.raises(ValueError, match=r"shape \[3, 2, 3, 8, 8\]"):
        len(loader_of([barcodes()], views=3, **options))


def test_a_clip_with_one_bad_view_loses_all_its_rows_and_counts_once(barcodes, tmp_path):
    ruined = remux(barcodes(), tmp_path / "ruined.mp4", ruin)
    options = {"max_frames": 6, "overlong": "crop", "temporal": "random", "views": 8}
    clips = [Clip(ruined), Clip(barcodes()), Clip(tmp_path / "gone.mp4")]
    loader = loader_of(clips, batch_size=3, on_error="skip", **options)
    (batch,) = loader
    assert batch.indices.tolist() == [1] * 8
    assert numbers(batch) == (batch.times_s * 10).round().tolist()
    assert [error.clip for error in batch.errors] == [clips[0], clips[2]]
    assert (loader.stats().clips, loader.stats().skipped) == (1, 2)
    with pytest.raises(ClipError, match=r"ruined\.mp4"):
        list(loader_of(clips[:2], **options))


def test_a_filler_has_as_many_rows_as_a_clip(barcodes):
    (batch,) = loader_of(clips_of(barcodes(), 1), views=(2, 2), size=8, rank=1, world_size=2)
    assert batch.video.shape == (4, 1, 3, 8, 8)
    assert not batch.mask.any()
    fields = batch.indices, batch.labels, batch.views
    assert [field.tolist() for field in fields] == [[-1] * 4, [-100] * 4, [0, 1, 2, 3]]


def test_a_resumed_epoch_has_the_same_views(barcodes):
    def loader(views):
        return loader_of(clips_of(barcodes(), 3), views=views, shuffle=True, **RANDOM)

    first, resumed = loader(2), loader((2, 1))
    batches = iter(first)
    next(batches)
    resumed.load_state_dict(state := first.state_dict())
    assert torch.cat([b.video for b in batches]).equal(torch.cat([b.video for b in resumed]))
    for other in (1, (1, 2)):
        with pytest.raises(ValueError, match=r"views was \[2, 1\]"):
            loader(other).load_state_dict(state)
    assert "views" not in loader(1).state_dict()["options"]


@pytest.mark.parametrize("views", [0, -1, 2.0, True, None, "53", (2,), (2, 0), (1, 2, 3)])
def test_views_must_be_counts(views):
    with pytest.raises(ValueError, match="views must be a positive integer"):
        VideoLoader(["a.mp4"], views=views)


def test_a_budget_must_hold_all_the_rows_of_one_clip():
    with pytest.raises(ValueError, match="frame_budget=14 cannot hold the 15 rows"):
        VideoLoader(["a.mp4"], views=(5, 3), frame_budget=14)
    with pytest.raises(ValueError, match="num_frames=16 is more than the 8 that frame_budget"):
        VideoLoader(["a.mp4"], views=(5, 3), frame_budget=128, num_frames=16)
