import pickle
import threading
from dataclasses import fields, replace

import pytest
import torch

from gpuload import Batch, Clip, VideoLoader, collate


@pytest.fixture
def clips(barcodes):
    return [Clip(barcodes(), n, n + 0.2, n, {"caption": f"at {n} s"}) for n in range(4)]


def test_each_row_has_its_own_clip(clips):
    for batch in VideoLoader(clips, batch_size=3, shuffle=True, size=16):
        assert batch.clips == [clips[number] for number in batch.indices]
        assert [clip.meta["caption"] for clip in batch.clips] == [f"at {n} s" for n in batch.labels]


def test_a_filler_has_no_clip_and_a_skipped_clip_has_no_row(clips):
    (filler,) = VideoLoader(clips[:1], rank=1, world_size=2)
    assert filler.clips == [None]
    with pytest.warns(UserWarning, match="Skipping"):
        (batch,) = VideoLoader([Clip("gone.mp4", label=0), *clips], batch_size=5, on_error="skip")
    assert batch.clips == clips


def test_clips_survive_every_way_that_a_batch_is_moved(clips):
    from accelerate.utils import send_to_device
    from lightning.fabric.utilities import move_data_to_device
    from lightning.pytorch.plugins import HalfPrecision

    (batch,) = VideoLoader(clips, batch_size=4, size=16, dtype=torch.float32, device="cpu")
    for moved in (
        batch.to("meta"),
        pickle.loads(pickle.dumps(batch)),
        replace(batch, video=batch.video / 2),
        send_to_device(batch, "meta"),
        move_data_to_device(batch, "meta"),
        HalfPrecision("bf16-true").convert_input(batch),
    ):
        assert moved.clips == clips


def test_half_precision_does_not_copy_a_meta(barcodes):
    from lightning.pytorch.plugins import HalfPrecision

    clip = Clip(barcodes(), 0, 0.1, meta={"lock": threading.Lock()})
    (batch,) = VideoLoader([clip], size=16, dtype=torch.float32)
    assert HalfPrecision("16-true").convert_input(batch).clips[0] is clip


def test_a_batch_that_no_loader_made_has_no_clips():
    batch = collate([torch.zeros(1, 3, 2, 2)] * 2)
    given = {field.name: getattr(batch, field.name) for field in fields(batch)}
    assert batch.clips == Batch(**given).clips == [None, None]
    assert batch.targets is None
