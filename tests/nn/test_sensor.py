"""``gpuload.nn.glimpse``, for people's own cells."""

import pytest
import torch
from torch.nn.functional import avg_pool2d, pad

from gpuload.nn import glimpse


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32])
@pytest.mark.parametrize(("size", "scales"), [(4, 1), (3, 3), (2, 5), (6, 4)])
def test_it_gives_nested_patches_of_the_real_picture(dtype, size, scales):
    torch.manual_seed(0)
    white = 255 if dtype == torch.uint8 else 1
    frames = ((1 - torch.rand(3, 3, 40, 64) ** 3) * white).to(dtype)
    sizes = torch.tensor([[40, 64], [32, 16], [40, 64]])
    centres = torch.tensor([[0, 0], [12, 8], [64, 30]])
    locations = 2 * centres / sizes.flip(1) - 1
    seen = glimpse(frames, locations, sizes, glimpse_size=size, scales=scales)
    assert (seen.shape, seen.dtype) == ((3, 3 * scales, size, size), torch.float32)
    for patches, frame, (height, width), (x, y) in zip(seen, frames, sizes, centres, strict=True):
        picture = pad(frame[:, :height, :width].float() / white, [32] * 4)
        for scale, patch in enumerate(patches.split(3)):
            span = size * 2**scale
            top, left = y + 32 - (span + 1) // 2, x + 32 - (span + 1) // 2
            expected = avg_pool2d(picture[:, top : top + span, left : left + span], 2**scale)
            torch.testing.assert_close(patch, expected)


def test_it_takes_no_frames_and_passes_a_gradient_to_the_pixels_alone():
    assert glimpse(torch.zeros(0, 3, 8, 8).byte(), torch.zeros(0, 2)).shape == (0, 12, 16, 16)
    frames, locations = torch.rand(1, 3, 8, 8).requires_grad_(), torch.zeros(1, 2).requires_grad_()
    glimpse(frames, locations, glimpse_size=2, scales=1).sum().backward()
    assert frames.grad.equal(pad(torch.ones(1, 3, 2, 2), [3] * 4))
    assert locations.grad is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"frames": torch.zeros(2, 1, 3, 8, 8)}, r"\[N, 3, H, W\]"),
        ({"frames": torch.zeros(2, 3, 8, 8).long()}, "uint8 or a float"),
        ({"locations": torch.zeros(2)}, r"locations's shape must be \[2, 2\]"),
        ({"sizes": torch.tensor([[9, 8]] * 2)}, r"\(height, width\)"),
        ({"scales": 0}, "scales must be"),
    ],
)
def test_wrong_inputs_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        glimpse(**{"frames": torch.zeros(2, 3, 8, 8), "locations": torch.zeros(2, 2)} | change)
