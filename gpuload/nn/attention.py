"""The recurrent attention model of Mnih et al. (2014), taking one glimpse of each frame."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from gpuload import checks
from gpuload.nn.glimpse import GlimpseEncoder, GlimpseSensor
from gpuload.nn.output import AttentionOutput


class RecurrentAttention(nn.Module):
    """Classifies clips from a few pixels of each frame, and learns where to look.

    Args:
        num_classes: The number of classes, or a mapping of head names to their numbers.
        glimpse_size: The width of the sharpest patch, in pixels.
        scales: Patches in a glimpse. Each is twice as wide as the last, and half as sharp.
        hidden_size: The size of the recurrent state.
        location_std: How far training explores around each chosen location. The picture is 2 wide.
    """

    def __init__(
        self,
        num_classes: int | Mapping[str, int],
        *,
        glimpse_size: int = 16,
        scales: int = 4,
        hidden_size: int = 256,
        location_std: float = 0.3,
    ) -> None:
        super().__init__()
        # Sorted, so that a checkpoint fits whatever order the heads were given in.
        heads = dict(sorted(num_classes.items())) if isinstance(num_classes, Mapping) else {}
        counts: list[Any] = list(heads.values()) or [num_classes]
        valid = all(checks.is_integer(n) and n >= 1 for n in counts)
        checks.require(valid, "num_classes", num_classes, "1 or more, or a mapping of such numbers")
        checks.integer("glimpse_size", glimpse_size, minimum=1)
        checks.integer("scales", scales, minimum=1)
        checks.integer("hidden_size", hidden_size, minimum=1)
        valid = checks.is_number(location_std) and location_std > 0
        checks.require(valid, "location_std", location_std, "a number above 0")

        self._head_names = list(heads)
        self._location_std = location_std
        self._sensor = GlimpseSensor(glimpse_size, scales)
        self._encoder = GlimpseEncoder(glimpse_size, scales, hidden_size)
        self._core = nn.GRUCell(hidden_size, hidden_size)
        self._baseline = nn.Linear(hidden_size, 1)
        self._heads = nn.ModuleList(nn.Linear(hidden_size, count) for count in counts)
        # It gives a move from the last location, so an untrained model stays where it is.
        self._locator = nn.Linear(hidden_size, 2)
        nn.init.zeros_(self._locator.weight)
        nn.init.zeros_(self._locator.bias)

    def forward(
        self,
        video: Tensor,
        mask: Tensor,
        sizes: Tensor | None = None,
        *,
        noise: Tensor | None = None,
    ) -> AttentionOutput:
        """Run over a padded batch. A clip's result does not depend on the other rows or padding.

        Args:
            video: ``[B, T, 3, H, W]``, uint8 or float.
            mask: Bool ``[B, T]``, True on real frames.
            sizes: ``[B, 2]``, each row's real height and width. ``None`` is ``H`` and ``W``.
            noise: ``[B, T, 1, 2]``, the exploration in units of ``location_std``. ``None`` draws
                it from a standard normal in training mode, and uses none in evaluation mode.
        """
        _check_shapes(video, mask, sizes, noise)
        rows, steps = mask.shape
        weight = self._locator.weight
        exact = torch.promote_types(weight.dtype, torch.float32)  # Half precision misses pixels.
        if sizes is None:
            sizes = torch.tensor(video.shape[3:], device=video.device).expand(rows, 2)
        if noise is None:
            draw = torch.randn if self.training else torch.zeros
            noise = draw(rows, steps, 1, 2, dtype=exact, device=video.device)

        state = weight.new_zeros(rows, self._core.hidden_size)
        location = weight.new_zeros(rows, 2, dtype=exact)
        history = []
        for frames, real, offset in zip(
            video.unbind(1), mask[:, :, None].unbind(1), noise[:, :, 0].unbind(1), strict=True
        ):
            mean = location + self._locator(state)
            # REINFORCE needs the sample as a constant, and its probability before it is clamped.
            sample = (mean + self._location_std * offset.where(real, 0)).detach().to(exact)
            log_prob = -((sample - mean) / self._location_std).square().sum(1) / 2
            location = sample.clamp(-1, 1).where(real, location)
            history.append((location * real, log_prob, self._baseline(state.detach())[:, 0]))

            # where(), not a product, because a caller's padding may hold NaN.
            glimpse = self._sensor(frames, location, sizes, exact).where(
                real[..., None, None, None], 0
            )
            state = self._core(self._encoder(glimpse, location), state).where(real, state)

        locations, log_probs, baselines = (torch.stack(x, 1) for x in zip(*history, strict=True))
        logits = [head(state) for head in self._heads]
        return AttentionOutput(
            dict(zip(self._head_names, logits, strict=True)) if self._head_names else logits[0],
            locations[:, :, None],
            mask,
            log_probs,
            baselines,
        )


def _check_shapes(video: Tensor, mask: Tensor, sizes: Tensor | None, noise: Tensor | None) -> None:
    valid = video.ndim == 5 and video.shape[2] == 3 and video.numel() > 0
    checks.require(valid, "video's shape", list(video.shape), "[B, T, 3, H, W], and not empty")
    valid = video.dtype == torch.uint8 or video.is_floating_point()
    checks.require(valid, "video's dtype", video.dtype, "torch.uint8 or a float")
    checks.require(mask.dtype == torch.bool, "mask's dtype", mask.dtype, "torch.bool")
    rows, steps = video.shape[:2]
    for name, tensor, shape in (
        ("mask", mask, [rows, steps]),
        ("sizes", sizes, [rows, 2]),
        ("noise", noise, [rows, steps, 1, 2]),
    ):
        if tensor is not None:
            found = list(tensor.shape)
            checks.require(found == shape, f"{name}'s shape", found, f"{shape} for this video")
    if sizes is not None:
        fits = bool((sizes <= sizes.new_tensor(video.shape[3:])).all())
        expected = f"(height, width) pairs within the video's {list(video.shape[3:])}"
        checks.require(fits, "sizes", sizes, expected)
