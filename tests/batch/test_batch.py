from dataclasses import replace

import pytest
import torch

from gpuload import Batch, Clip, VideoLoader, collate


@pytest.fixture
def clips(barcodes):
    return [Clip(barcodes(), 0, end_s, {"verb": 1}) for end_s in (0.1, 0.3)]


def test_it_unpacks_and_indexes_as_three_fields(clips):
    (batch,) = VideoLoader(clips, batch_size=2)
    video, mask, labels = batch
    assert video is batch.video is batch[0]
    assert mask is batch.mask is batch[1]
    assert labels is batch.labels is batch[-1]
    assert batch.errors == []


def test_it_prints_its_shapes_and_no_pixels(clips):
    missing = Clip("missing.mp4", label={"verb": 0})
    loader = VideoLoader([*clips, missing], batch_size=3, device="cpu", on_error="skip")
    with pytest.warns(UserWarning, match="Skipping"):
        (batch,) = loader
    assert repr(batch) == (
        "Batch(video=uint8[2, 3, 3, 144, 192] on cpu, lengths=1..3, 4 of 6 frames real, "
        "labels={verb: int64[2]}, 1 skipped)"
    )
    assert "4 of 6 frames real" in repr(batch.to("meta"))


def test_reports_count_in_the_singular(clips):
    loader = VideoLoader(clips[:1])
    list(loader)
    assert str(loader.describe()).startswith("1 clip, 1 frame, 1 batch on ")
    assert str(loader.stats()).startswith("1 batch, 1 clip, 1 frame; 0 clips skipped")


def test_the_pixel_mask_and_the_unpadded_clips_are_the_real_pixels():
    shapes = [(2, 3, 4, 7), (3, 3, 6, 2), (1, 3, 1, 1)]
    videos = [torch.rand(shape) + 1 for shape in shapes]
    batch = collate(videos)
    torch.testing.assert_close(batch.unpadded(), videos, rtol=0, atol=0)
    assert batch.unpadded()[0].data_ptr() == batch.video.data_ptr()
    real = batch.mask[:, :, None, None] & batch.pixel_mask()[:, None]
    assert torch.equal(real, batch.video[:, :, 0] != 0)
    assert batch.to("meta").pixel_mask().shape == (3, 6, 7)


def test_unpadded_clips_are_what_each_gives_alone(barcodes):
    clips = [Clip(barcodes(), 0, 0.2), Clip(barcodes(height=192, width=144), 0, 0.3)]
    options = {"short_side": 48, "backend": "pyav"}
    (batch,) = VideoLoader(clips, batch_size=2, pad_to_multiple_of=4, **options)
    alone = [video[0] for video, _, _ in VideoLoader(clips, **options)]
    torch.testing.assert_close(batch.unpadded(), alone, rtol=0, atol=0)


def test_a_filler_row_has_no_real_pixel(clips):
    (batch,) = VideoLoader(clips[:1], rank=1, world_size=2)
    assert not batch.pixel_mask().any()
    assert [len(clip) for clip in batch.unpadded()] == [0]


def test_to_moves_only_what_a_model_needs(clips):
    (batch,) = VideoLoader(clips, batch_size=2, device="cpu")
    moved = batch.to("meta")
    assert all(x.is_meta for x in (moved.video, moved.mask, moved.sizes, moved.labels["verb"]))
    stay = (moved.lengths, moved.indices, moved.times_s, moved.boxes, moved.flipped, batch.video)
    assert all(x.is_cpu for x in stay)
    dtypes = [x.dtype for x in (moved.mask, moved.sizes, *stay[:3])]
    assert dtypes == [torch.bool, torch.int64, torch.int64, torch.int64, torch.float64]


@pytest.mark.needs("cuda")
def test_pin_memory(clips):
    (batch,) = VideoLoader(clips, batch_size=2, device="cpu")
    assert batch.pin_memory().video.is_pinned()


def test_the_loop_gets_what_transform_returns(clips):
    def transform(batch):
        return isinstance(batch, Batch), batch.lengths.tolist()

    assert list(VideoLoader(clips, transform=transform)) == [(True, [1]), (True, [3])]


def test_half_precision_trainers_leave_times_and_boxes_exact(barcodes):
    from lightning.pytorch.plugins import HalfPrecision

    (batch,) = VideoLoader([Clip(barcodes(), 5.5)], size=77, dtype=torch.float32)
    for half in (
        HalfPrecision("bf16-true").convert_input(batch),
        replace(batch, video=batch.video.bfloat16()),
    ):
        assert half.video.dtype == torch.bfloat16
        torch.testing.assert_close(
            [half.times_s, half.boxes], [batch.times_s, batch.boxes], rtol=0, atol=0
        )


@pytest.mark.parametrize("options", [{"batch_size": 4}, {"frame_budget": 8}], ids=str)
@pytest.mark.parametrize("shuffle", [False, True])
def test_grouping_by_aspect_parts_portraits_from_landscapes(barcodes, options, shuffle):
    clips = [Clip(barcodes(), 0, 0.2), Clip(barcodes(height=192, width=144), 0, 0.2)] * 4
    loader = VideoLoader(clips, short_side=48, group_by_aspect=True, shuffle=shuffle, **options)
    batches = list(loader)
    assert sorted(sorted(b.indices.tolist()) for b in batches) == [[0, 2, 4, 6], [1, 3, 5, 7]]
    assert all(batch.pixel_mask().all() for batch in batches)


def test_grouping_by_aspect_contradicts_a_size(clips):
    with pytest.raises(ValueError, match="no use with size=32"):
        VideoLoader(clips, size=32, group_by_aspect=True)


@pytest.mark.filterwarnings("ignore:Skipping")
def test_torchs_default_device_changes_no_batch(barcodes, tmp_path):
    clips = [Clip(barcodes(), 0, 0.2, label=1), Clip(tmp_path / "gone.mp4", label=2)]
    loader = VideoLoader(clips, dtype=torch.float32, mean=0.5, device="cpu", on_error="skip")
    expected = [batch[:] for batch in loader]
    with torch.device("meta"):
        found = [batch[:] for batch in loader]
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_a_program_may_keep_its_own_things_under_the_name_targets(clips):
    (batch,) = VideoLoader(clips, batch_size=2)
    batch.targets = ["open door", "close door"]
    assert batch.to("cpu").targets == ["open door", "close door"]
