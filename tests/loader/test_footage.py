"""Real footage, through the default CPU backend and into a training step."""

import pytest
import torch
from helpers.videos import decode_all, difference, footage

from gpuload import Clip, VideoLoader
from gpuload.nn import RecurrentAttention

NAMES = ["bikes.mp4", "bigbuckbunny.mp4", "carphone_pristine.mp4", "carphone_distorted.mp4"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_footage_matches_a_sequential_decode(name):
    expected = decode_all(footage(name))
    whole, *spans = VideoLoader(
        [footage(name), Clip(footage(name), 2.9, 3.5), Clip(footage(name), 0.7, 0.8)], device="cpu"
    )
    (sparse,) = VideoLoader([footage(name)], fps=3, device="cpu")
    assert whole.lengths.tolist() == [len(expected)]
    for batch in (whole, *spans, sparse):
        chosen = torch.searchsorted(whole.times_s[0], batch.times_s[0])
        for frame, number in zip(batch.video[0], chosen, strict=True):
            assert difference(frame, expected[number]) == 0


@pytest.mark.slow
def test_footage_goes_through_training_steps():
    # The last two files show one scene, so they share a class.
    clips = [Clip(footage(name), 0.5, 1.0 + n / 2, min(n, 2)) for n, name in enumerate(NAMES)]
    loader = VideoLoader(clips, fps=8, short_side=128, batch_size=4, shuffle=True, device="cpu")
    torch.manual_seed(0)
    model = RecurrentAttention(num_classes=3)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    (batch,) = loader
    assert batch.lengths[batch.indices.argsort()].tolist() == [4, 8, 12, 16]
    for _ in range(40):
        optimizer.zero_grad()
        model(batch.video, batch.mask, batch.sizes).loss(batch.labels).backward()
        optimizer.step()
    assert model.eval()(batch.video, batch.mask, batch.sizes).logits.argmax(1).equal(batch.labels)
