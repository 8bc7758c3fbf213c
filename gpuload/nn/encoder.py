"""The model's own encoder, which turns what was seen into features."""

from typing import Any

import torch
from torch import Tensor, nn

from gpuload.nn.masks import exact_dtype

_FAINTEST_CONTRAST = 0.02
"""Pixels run from 0 to 1. Fainter texture is taken for noise, and is not amplified further."""


class GlimpseEncoder(nn.Module):
    """Two linear layers. ``preview`` and then ``replay`` do the work of many calls, but faster."""

    def __init__(self, size: int, scales: int, features: int) -> None:
        super().__init__()
        self._patch_shape = scales, 3 * size * size
        inputs = scales * (3 * size * size + 2)
        self.layers = nn.Sequential(
            nn.Linear(inputs, features), nn.ReLU(), nn.Linear(features, features)
        )

    def forward(self, glimpse: Tensor) -> Tensor:
        features: Tensor = self.layers(self._standardised(glimpse))
        return features

    def preview(self, glimpse: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Return the features with no gradient, and the arguments for ``replay``."""
        seen = self._standardised(glimpse)
        with torch.no_grad():
            middle = self.layers[0](seen)
            return self.layers[2](middle.relu()), (seen, middle)

    def replay(self, seen: Tensor, middle: Tensor) -> Tensor:
        """Return the features again, with their gradient, for any number of glimpses at once."""
        wide = self.layers[0]
        middle = _KnownLinear.apply(seen, wide.weight, wide.bias, middle)  # type: ignore[no-untyped-call]
        features: Tensor = self.layers[2](middle.relu())
        return features

    def _standardised(self, glimpse: Tensor) -> Tensor:
        # Each patch is standardised, or its brightness would drown its texture. Its mean and
        # contrast go in beside it, so nothing is lost.
        patches = glimpse.view(len(glimpse), *self._patch_shape).to(exact_dtype(glimpse.dtype))
        mean = patches.mean(2, keepdim=True)
        patches = patches - mean
        variance = patches.norm(dim=2, keepdim=True).square() / patches.shape[2]
        contrast = (variance + _FAINTEST_CONTRAST**2).sqrt()
        return torch.cat([patches / contrast, mean, contrast], 2).flatten(1).to(glimpse.dtype)


class _KnownLinear(torch.autograd.Function):
    """A linear layer whose result is known. The first layer is too wide to work out twice."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, known: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return known.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        dtype = gradient.dtype  # Under autocast, it is not that of the saved tensors.
        of_inputs = gradient @ weight.to(dtype) if ctx.needs_input_grad[0] else None
        of_weight = gradient.T @ inputs.to(dtype) if ctx.needs_input_grad[1] else None
        return of_inputs, of_weight, gradient.sum(0), None
