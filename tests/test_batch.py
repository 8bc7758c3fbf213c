from dataclasses import replace

import pytest
import torch

from gpuload import Batch, Clip, VideoLoader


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
    assert "[2, 3, 3, 144, 192]" in repr(batch)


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
