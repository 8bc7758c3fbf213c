"""The recurrent attention model of Mnih et al. (2014), for clips."""

import os
from collections.abc import Mapping
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gpuload._common import checks
from gpuload._common.messages import Message
from gpuload.nn.checkpoints import read_checkpoint
from gpuload.nn.frames import scan
from gpuload.nn.glimpse import GlimpseEncoder, GlimpseSensor
from gpuload.nn.masks import check_mask, exact_dtype, send
from gpuload.nn.output import AttentionOutput

_MOVE_SCALE = 0.1
"""Adam steps as far on REINFORCE's noise as on a signal. At full scale, the gaze wanders off."""
_WRONG_ENCODER = "the encoder's result must be [N, {@hidden_size}], here {shape}, got {found}."

_State = tuple[Tensor, Tensor]
"""It holds a frame's glimpses as (x, y, log-probability, baseline), and the hidden state."""


class RecurrentAttention(nn.Module):
    """Classifies clips from a few pixels of each frame, and learns where to look.

    Args:
        num_classes: The number of classes, or a mapping of head names to their numbers.
        glimpse_size: The width of the sharpest patch, in pixels.
        scales: Patches in a glimpse. Each is twice as wide as the last, and half as sharp.
        hidden_size: The size of the recurrent state.
        location_std: How far training explores around each chosen location. The picture is 2 wide.
        glimpses: How many it takes of each frame.
        encoder: A module from patches, ``[N, scales * 3, glimpse_size, glimpse_size]`` with the
            sharpest first, to ``[N, hidden_size]``. ``None`` is two linear layers.
        truncate_frames: Backpropagate through only this many of each clip's last frames. The
            earlier ones are still watched, but nothing is kept of them for the backward pass.
    """

    def __init__(
        self,
        num_classes: int | Mapping[str, int],
        *,
        glimpse_size: int = 16,
        scales: int = 4,
        hidden_size: int = 256,
        location_std: float = 0.3,
        glimpses: int = 1,
        encoder: nn.Module | None = None,
        truncate_frames: int | None = None,
    ) -> None:
        super().__init__()
        # The heads are sorted, so that a checkpoint fits whatever order they were given in.
        heads = dict(sorted(num_classes.items())) if isinstance(num_classes, Mapping) else {}
        counts: list[Any] = list(heads.values()) or [num_classes]
        valid = all(checks.is_integer(n) and n >= 1 for n in counts)
        checks.require(valid, "num_classes", num_classes, "1 or more, or a mapping of such numbers")
        checks.integer("glimpse_size", glimpse_size, minimum=1)
        checks.integer("scales", scales, minimum=1)
        checks.integer("hidden_size", hidden_size, minimum=1)
        valid = checks.is_number(location_std) and location_std > 0
        checks.require(valid, "location_std", location_std, "a number above 0")
        checks.integer("glimpses", glimpses, minimum=1)
        valid = encoder is None or isinstance(encoder, nn.Module)
        checks.require(valid, "encoder", encoder, "an nn.Module, or None")
        checks.integer("truncate_frames", truncate_frames, minimum=1, optional=True)

        self._head_names = list(heads)
        self._location_std = location_std
        self._glimpses = glimpses
        self._truncate_frames = truncate_frames
        self._sensor = GlimpseSensor(glimpse_size, scales)
        # The layers' names are the keys of users' checkpoints, and so must never change.
        self._encoder = (
            GlimpseEncoder(glimpse_size, scales, hidden_size) if encoder is None else encoder
        )
        self._where = nn.Linear(2, hidden_size)
        self._core = nn.GRUCell(hidden_size, hidden_size)
        self._baseline = nn.Linear(hidden_size, 1)
        self._heads = nn.ModuleList(nn.Linear(hidden_size, count) for count in counts)
        # It gives a move from the last location, so an untrained model stays where it is.
        self._locator = nn.Linear(hidden_size, 2)
        nn.init.zeros_(self._locator.weight)
        nn.init.zeros_(self._locator.bias)

    @classmethod
    def from_checkpoint(cls, path: str | os.PathLike[str]) -> "RecurrentAttention":
        """Load the model that ``gpuload train`` wrote, on the CPU and in evaluation mode."""
        saved = read_checkpoint(path)
        with torch.random.fork_rng(devices=[]):  # The weights that are drawn here are replaced.
            model = cls(**saved["model_options"])
        model.load_state_dict(saved["model"])
        return model.eval()

    def initial_state(self, rows: int) -> Tensor:
        """The state of rows that have seen nothing, which is what ``state=None`` stands for."""
        weight = self._locator.weight
        return weight.new_zeros(rows, 2 + self._core.hidden_size, dtype=exact_dtype(weight.dtype))

    def forward(
        self,
        video: Tensor,
        mask: Tensor,
        sizes: Tensor | None = None,
        *,
        noise: Tensor | None = None,
        state: Tensor | None = None,
        first: Tensor | None = None,
    ) -> AttentionOutput:
        """Run over a padded batch. A clip's result does not depend on the other rows or padding.

        Args:
            video: ``[B, T, 3, H, W]``, uint8 or float.
            mask: Bool ``[B, T]``, True on real frames.
            sizes: ``[B, 2]``, each row's real height and width. ``None`` is ``H`` and ``W``.
            noise: ``[B, T, glimpses, 2]``, the exploration in units of ``location_std``. ``None``
                draws it from a standard normal in training mode, and uses none in evaluation.
            state: The ``state`` of the output for the chunk before. ``None`` starts afresh.
            first: Bool ``[B]``, True on the rows that start afresh whatever ``state`` holds.
        """
        _check_shapes(video, mask, sizes, noise, self._glimpses)
        rows, length = mask.shape
        device, weight = video.device, self._locator.weight
        exact = exact_dtype(weight.dtype)
        mask = mask.cpu()  # This is the one wait for a GPU: the host must know where clips end.
        sizes = send(_read_sizes(sizes, video), device)
        if noise is None:
            draw = torch.randn if self.training else torch.zeros
            noise = draw(rows, length, self._glimpses, 2, dtype=exact, device=device)
        offsets = self._location_std * send(noise, device).to(exact)
        if not mask.any():  # A blank frame may stand in, and must not be padding that holds NaN.
            video, offsets = video.new_zeros(()).expand_as(video), torch.zeros_like(offsets)

        def watch(model: RecurrentAttention, numbers: Tensor, state: _State) -> _State:
            row, time = numbers // length, numbers % length
            return model._watch(video, (row, time), sizes[row], offsets[row, time], state)

        # The cell is a method, so that scan() finds any BatchNorm in the encoder.
        cell = MethodType(watch, self)
        numbers = torch.arange(rows * length, device=device).view(rows, length)
        start = self.initial_state(rows) if state is None else send(state, device)
        if first is not None:
            start = start.masked_fill(send(first, device)[:, None], 0)
        carried = (
            functional.pad(start[:, None, :2], (0, 2)).expand(-1, self._glimpses, -1),
            start[:, 2:].to(weight.dtype),
        )
        records = offsets.new_zeros(())
        # Truncation counts back from each clip's own end, so that the other rows change nothing.
        frames_left = mask.flip(1).cumsum(1).flip(1)
        early = mask & (frames_left > (self._truncate_frames or length))
        if early.any():
            with torch.no_grad():
                records, carried = scan(cell, numbers, early, carried)
            torch.clear_autocast_cache()  # Older torch would reuse weights cast with no gradient.
        late = mask & ~early
        late_records, (record, hidden) = scan(cell, numbers, late, carried)
        records = records + late_records

        logits = [head(hidden) for head in self._heads]
        return AttentionOutput(
            dict(zip(self._head_names, logits, strict=True)) if self._head_names else logits[0],
            records[..., :2].detach(),
            torch.cat([record[:, -1, :2], hidden], 1).detach(),
            send(late, device),
            records[..., 2],
            records[..., 3],
        )

    def _watch(
        self,
        video: Tensor,
        frame: tuple[Tensor, Tensor],
        sizes: Tensor,
        offsets: Tensor,
        state: _State,
    ) -> _State:
        """Take all the glimpses of one frame, in each clip that still has one."""
        record, hidden = state
        location, records = record[:, -1, :2].detach(), []
        for offset in offsets.unbind(1):
            mean = location + _MOVE_SCALE * self._locator(hidden)
            # REINFORCE needs the sample as a constant, and its probability before it is clamped.
            sample = (mean + offset).detach()
            log_prob = (sample - mean).square().sum(1, keepdim=True) / (-2 * self._location_std**2)
            location = sample.clamp(-1, 1)
            baseline = self._baseline(hidden.detach()).to(location.dtype)
            records.append(torch.cat([location, log_prob, baseline], 1))

            dtype = self._where.weight.dtype
            what = self._encoder(self._sensor(video, *frame, location, sizes).to(dtype))
            found = list(what.shape) if isinstance(what, Tensor) else type(what)
            if found != list(hidden.shape):
                raise ValueError(Message(_WRONG_ENCODER, shape=list(hidden.shape), found=found))
            glimpse = functional.relu(what + self._where(location.to(dtype)))
            hidden = self._remember(glimpse, hidden)
        return torch.stack(records, 1), hidden

    def _remember(self, glimpse: Tensor, hidden: Tensor) -> Tensor:
        """CUDA's autocast would round the state to 16 bits at every step. The CPU's does not."""
        with torch.autocast("cuda", enabled=False):
            new: Tensor = self._core(glimpse.to(hidden.dtype), hidden)
        return new


def _check_shapes(
    video: Tensor, mask: Tensor, sizes: Tensor | None, noise: Tensor | None, glimpses: int
) -> None:
    valid = video.ndim == 5 and video.shape[2] == 3 and video.numel() > 0
    checks.require(valid, "video's shape", list(video.shape), "[B, T, 3, H, W], and not empty")
    valid = video.dtype == torch.uint8 or video.is_floating_point()
    checks.require(valid, "video's dtype", video.dtype, "torch.uint8 or a float")
    check_mask(mask)
    rows, length = video.shape[:2]
    for name, tensor, shape in (
        ("mask", mask, [rows, length]),
        ("sizes", sizes, [rows, 2]),
        ("noise", noise, [rows, length, glimpses, 2]),
    ):
        if tensor is not None:
            found = list(tensor.shape)
            checks.require(found == shape, f"{name}'s shape", found, f"{shape} for this video")


def _read_sizes(sizes: Tensor | None, video: Tensor) -> Tensor:
    whole = torch.tensor(video.shape[3:], device="cpu")
    if sizes is None:
        return whole.repeat(len(video), 1)
    sizes = sizes.cpu()
    expected = f"(height, width) pairs within the video's {whole.tolist()}"
    checks.require(bool(((sizes >= 0) & (sizes <= whole)).all()), "sizes", sizes, expected)
    return sizes
