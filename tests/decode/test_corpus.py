"""Awkward files give exactly their frames, or an error. `corpus/expected.json` has the answers."""

import json

import numpy as np
import pytest
from helpers import barcode
from helpers.paths import CORPUS
from helpers.videos import numbers

from gpuload import Clip, ClipError, VideoLoader

EXPECTED = json.loads((CORPUS / "expected.json").read_text(encoding="utf-8"))
ORDINARY = [name for name, answer in EXPECTED.items() if answer["kind"] == "ordinary"]
BROKEN = [name for name, answer in EXPECTED.items() if answer["kind"] == "broken"]


@pytest.mark.parametrize(
    ("backend", "device"),
    [
        ("auto", "cpu"),
        ("pyav", "cpu"),
        pytest.param("auto", "cuda", marks=pytest.mark.needs("cuda")),
    ],
)
@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_files_are_exact(name, backend, device):
    answer = EXPECTED[name]
    frames, times_s = answer["frames"], answer["times_s"]
    starts = range(len(frames) - 1, -1, -11)
    clips = [CORPUS / name, *(Clip(CORPUS / name, times_s[start]) for start in starts)]
    whole, *tails = (
        batch.to("cpu") for batch in VideoLoader(clips, backend=backend, device=device)
    )

    assert numbers(whole) == [frames]
    assert whole.sizes.tolist() == [[answer["height"], answer["width"]]]
    np.testing.assert_allclose(whole.times_s[0], times_s, atol=1e-3)
    if answer["color"]:
        patches = barcode.read_patches(whole.video[0, -1].permute(1, 2, 0))
        assert np.abs(patches - barcode.PATCHES).max() <= 12
    assert [numbers(tail)[0] for tail in tails] == [frames[start:] for start in starts]


@pytest.mark.parametrize("backend", ["auto", "pyav"])
@pytest.mark.parametrize("name", BROKEN)
def test_broken_files_are_named(name, backend):
    with pytest.raises(ClipError, match=name):
        list(VideoLoader([CORPUS / name], backend=backend))
