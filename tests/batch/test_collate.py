import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from gpuload import Batch, Clip, VideoLoader, collate


def video(steps, height=4, width=5):
    return torch.randint(1, 256, (steps, 3, height, width), dtype=torch.uint8)


def test_it_gives_the_batch_that_the_loader_gives(barcodes):
    clips = [
        Clip(barcodes(), 0, 0.2, {"verb": 3, "box": [0.5, 1.5]}),
        Clip(barcodes(height=240, width=160), 0, 0.3, {"verb": 1, "box": [2.0, 0.0]}),
    ]
    singles = VideoLoader(clips, device="cpu")
    ours = collate([(one.video[0], clip.label) for one, clip in zip(singles, clips, strict=True)])
    (loaded,) = VideoLoader(clips, batch_size=2, device="cpu")
    for name in ("video", "mask", "labels", "sizes", "lengths", "indices", "boxes", "flipped"):
        torch.testing.assert_close(getattr(ours, name), getattr(loaded, name), rtol=0, atol=0)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_labels_stay_with_their_rows_in_a_data_loader(workers):
    dataset = [(torch.full((1 + n % 4, 3, 2 + n, 3), n), n) for n in range(7)]
    context = "spawn" if workers else None
    batches = DataLoader(
        dataset,
        3,
        shuffle=True,
        collate_fn=collate,
        num_workers=workers,
        multiprocessing_context=context,
    )
    for batch in batches:
        assert isinstance(batch, Batch)
        assert batch.video[:, 0, 0, 0, 0].equal(batch.labels)
        assert batch.lengths.equal(1 + batch.labels % 4)


def test_per_frame_and_per_pixel_targets_are_padded_with_the_video():
    def sample(steps, height, width):
        return {
            "video": video(steps, height, width).numpy()[..., ::-1],
            "action": [7] * steps,
            "gaze": np.ones((steps, 2)),
            "segments": torch.ones(steps, height, width, dtype=torch.int32),
            "hands": torch.ones(steps, 2, height, width, dtype=torch.bool),
            "scene": np.ones((height, width), np.uint8),
            "fixed": [1, 2, 3],
        }

    batch = collate([sample(1, 2, 6), sample(3, 4, 5)])
    real, labels = batch.video[:, :, 0] > 0, batch.labels
    assert labels["action"].tolist() == [[7, -100, -100], [7, 7, 7]]
    assert labels["gaze"].equal(batch.mask[..., None].expand(2, 3, 2).float())
    assert labels["segments"].equal(torch.where(real, 1, -100))
    assert labels["hands"].equal(real[:, :, None].expand(2, 3, 2, 4, 6))
    torch.testing.assert_close(labels["scene"], real[:, 0].to(torch.uint8))
    assert labels["fixed"].tolist() == [[1, 2, 3]] * 2


def test_the_forms_of_a_sample():
    assert collate([video(1), video(2)]).labels is None
    assert collate([{"video": video(1), "label": 4}]).labels.tolist() == [4]
    assert collate([[video(1), np.float64(0.5)]]).labels.dtype == torch.float32


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ((video(2).permute(0, 2, 3, 1), 0), r"Sample 1: .*permute"),
        ((video(0), 0), "Sample 1: .*not empty"),
        ((video(2).float(), 0), "dtype.*sample 1 has torch.float32"),
        ((video(2), 0.5), "dtype of the label"),
        ((video(2), None), "their labels"),
        ((video(2), {"verb": 1}), "their labels"),
        ((video(2), [1, 2, 3]), r"Sample 1: the label has shape \[3\]"),
        ((video(2), "cat"), "Sample 1: .*integer id"),
        ((video(2), 1, 2), "Sample 1 must be"),
    ],
)
def test_a_wrong_sample_is_named(second, message):
    with pytest.raises((ValueError, TypeError), match=message):
        collate([(video(1), 0), second])


def test_a_target_one_frame_short_is_not_padded_silently():
    with pytest.raises(ValueError, match="starts with its video's T"):
        collate([(video(2), [1, 1]), (video(5), [1, 1, 1, 1])])
