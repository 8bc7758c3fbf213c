"""The transforms of the real Kornia and torchvision work as they are."""

import pytest
import torch
from helpers.videos import footage
from torch import nn

from gpuload import Clip, VideoLoader


@pytest.fixture(scope="module")
def kornia():
    from kornia import augmentation  # Only the process that runs these tests pays for it.

    return augmentation


def load(augment, **options):
    """Six clips of two lengths, all of whose frames are the same picture."""
    clips = [Clip(footage("carphone_pristine.mp4"), 0, 0.02 + n % 2 / 100) for n in range(6)]
    options = {"fps": 100, "size": (24, 32), "batch_size": 6, "device": "cpu"} | options
    return VideoLoader(clips, augment=augment, backend="pyav", **options)


def assert_one_draw_for_each_clip(augment):
    (batch,), (again,) = load(augment), load(augment)
    assert batch.video.equal(again.video)
    assert not batch.video[~batch.mask].any()
    rows = [row.int() for row in batch.unpadded()]
    assert all((row - row[0]).abs().max() <= 1 for row in rows)
    assert len({int(row[0].sum()) for row in rows}) >= 4
    seen = 0
    for chunk in load(augment, chunk_frames=2):
        for index, row in zip(chunk.indices.tolist(), chunk.unpadded(), strict=True):
            assert ((row - rows[index][0]).abs() <= 1).all()
            seen += len(row)
    assert seen == 15


KORNIA = {
    "one": lambda K: K.ColorJitter(0.4, 0.4, 0.4, 0.1),
    "several": lambda K: K.AugmentationSequential(K.RandomRotation(30, p=0.9), K.RandomErasing()),
    "torch's container": lambda K: nn.Sequential(K.ColorJiggle(0.4), K.RandomGrayscale(p=0.5)),
    "a policy": lambda K: K.auto.RandAugment(2, 10),
    "video": lambda K: K.VideoSequential(K.ColorJiggle(0.4, 0.4), data_format="BTCHW"),
    "channels first": lambda K: K.VideoSequential(K.ColorJiggle(0.4, 0.4), data_format="BCTHW"),
}


@pytest.mark.parametrize("name", KORNIA)
def test_kornia_draws_once_for_each_clip(kornia, name):
    assert_one_draw_for_each_clip(KORNIA[name](kornia))


def test_kornias_values_come_back_exactly_and_its_module_is_left_as_it_was(kornia):
    flip, mirror = kornia.RandomHorizontalFlip(p=1), kornia.RandomHorizontalFlip3D(p=1)
    (plain,) = load(None)
    for augment in (flip, mirror):
        assert next(iter(load(augment))).video.equal(plain.video.flip(4))
        assert not augment.same_on_batch
    (bright,) = load(kornia.RandomGaussianNoise(mean=2.0, std=0.01, p=1))
    assert (bright.video[bright.mask] == 255).all()


def test_a_users_module_that_holds_kornias_gets_uint8(kornia):
    class Inverting(nn.Module):
        def __init__(self):
            super().__init__()
            self.invert = kornia.RandomInvert(p=1)

        def forward(self, frames):
            return self.invert(frames / 255).mul(255).round().byte()

    (plain,), (inverted,) = load(None), load(Inverting())
    assert inverted.video[plain.mask].equal(255 - plain.video[plain.mask])


def test_what_kornia_would_do_wrongly_is_refused(kornia):
    normalising = kornia.AugmentationSequential(kornia.RandomInvert(), kornia.Normalize(0.5, 0.2))
    with pytest.raises(ValueError, match=r"augment= holds Kornia's Normalize.*mean= and std="):
        load(normalising)
    with pytest.raises(ValueError, match=r"augment= holds Kornia's RandomMixUpV2.*transform="):
        load(kornia.RandomMixUpV2())
    with pytest.raises(ValueError, match=r"augment= returned uint8\[2, 3, 8, 8\] for .*carphone"):
        list(load(kornia.RandomCrop((8, 8))))


def test_torchvision_draws_once_for_each_clip():
    v2 = pytest.importorskip("torchvision.transforms.v2")
    jitter = v2.ColorJitter(0.4, 0.4, 0.4, 0.1)
    for augment in (jitter, v2.RandAugment(), v2.Compose([jitter, v2.RandomErasing(p=1)])):
        assert_one_draw_for_each_clip(augment)
    normalising = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.2])])
    with pytest.raises(ValueError, match=r"augment= returned float32.*mean= and std="):
        list(load(normalising))
