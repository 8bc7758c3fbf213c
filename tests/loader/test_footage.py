"""Real footage, through the backends and into a training step."""

import pytest
import torch
from helpers.videos import decode_all, difference, footage, write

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


@pytest.mark.parametrize(
    ("backend", "device"),
    [
        ("auto", "cpu"),
        pytest.param("nvdec", "cpu", marks=pytest.mark.needs("nvdec")),
        pytest.param("dali", "cpu", marks=pytest.mark.needs("dali")),
        pytest.param("nvdec", "cuda", marks=pytest.mark.needs("nvdec", "cuda")),
        pytest.param("dali", "cuda", marks=pytest.mark.needs("dali", "cuda")),
    ],
)
@pytest.mark.slow
def test_footage_goes_through_training_steps(tmp_path, backend, device):
    paths = list(map(footage, NAMES))
    if (backend, device) == ("dali", "cpu"):  # Its CPU operators take only VP9.
        frames = [decode_all(path)[:64].permute(0, 2, 3, 1).contiguous().numpy() for path in paths]
        paths = [write(tmp_path / f"{n}.mp4", "vp9", own, fps=25) for n, own in enumerate(frames)]
    # The last two files show one scene, so they share a class.
    clips = [Clip(path, 0.5, 1.0 + n / 2, min(n, 2)) for n, path in enumerate(paths)]
    options = {"fps": 8, "short_side": 128, "batch_size": 4, "shuffle": True}
    loader = VideoLoader(clips, backend=backend, device=device, **options)
    torch.manual_seed(0)
    model = RecurrentAttention(num_classes=3).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    (batch,) = loader
    assert batch.lengths[batch.indices.argsort()].tolist() == [4, 8, 12, 16]
    for _ in range(40):
        optimizer.zero_grad()
        model(batch.video, batch.mask, batch.sizes).loss(batch.labels).backward()
        optimizer.step()
    assert model.eval()(batch.video, batch.mask, batch.sizes).logits.argmax(1).equal(batch.labels)
