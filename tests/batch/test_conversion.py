"""Conversion to float gives exactly the plain formula's values, however it divides the batch."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from gpuload.batch import pixels
from gpuload.batch.layouts import swapped
from gpuload.batch.pixels import PixelFormat

EXTENTS = [(5, 16, 17), (2, 16, 17), (0, 0, 0), (3, 9, 17), (1, 16, 4)]
FRAME = 3 * 16 * 17


@pytest.mark.parametrize("frames_at_once", [0, 2, 10, 100])
@pytest.mark.parametrize("layout", ["BTCHW", "BCTHW"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_values_are_exact_and_padding_is_zero(monkeypatch, frames_at_once, layout, dtype):
    monkeypatch.setattr(pixels, "_VALUES_AT_ONCE", frames_at_once * FRAME)
    video = torch.arange(25 * FRAME).byte().view(5, 5, 3, 16, 17)
    exact = torch.promote_types(dtype, torch.float32)
    for mean, std in [(None, None), ([0.4, 0.5, 0.6], None), ([0.45] * 3, [0.2, 0.25, 0.3])]:
        shift, scale = torch.tensor([mean or [0] * 3, std or [1] * 3], dtype=exact)[..., None, None]
        expected = torch.zeros(video.shape, dtype=dtype)
        for row, (length, height, width) in enumerate(EXTENTS):
            real = row, slice(length), slice(None), slice(height), slice(width)
            expected[real] = (video[real].to(exact) / 255 - shift) / scale
        converted = PixelFormat(dtype, mean, std, layout).convert(video, EXTENTS)
        assert converted.dtype == dtype
        assert converted.equal(expected)
        assert swapped(converted, layout).is_contiguous()


def test_small_rows_are_converted_together():
    class Counting(TorchFunctionMode):
        calls = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.calls += 1
            return function(*args, **kwargs or {})

    video = torch.zeros(64, 4, 3, 8, 8, dtype=torch.uint8)
    with Counting() as counting:
        PixelFormat(torch.float32, 0.5, 0.25).convert(video, [(4, 8, 8)] * 64)
    assert 0 < counting.calls < 32
