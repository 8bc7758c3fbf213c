"""The recurrent attention model of Mnih et al. (2014), for clips."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from gpuload._common import checks
from gpuload.labels.heads import map_heads
from gpuload.nn.checkpoints import read_checkpoint
from gpuload.nn.encoder import GlimpseEncoder
from gpuload.nn.gru import lengthen_memory
from gpuload.nn.inputs import check_first, check_shape, check_video, read_sizes
from gpuload.nn.masks import exact_dtype, send, zero_padding
from gpuload.nn.output import AttentionOutput
from gpuload.nn.replaying import can_replay
from gpuload.nn.small_batches import learning_batch_norms
from gpuload.nn.steps import Steps
from gpuload.nn.watching import Watcher


class RecurrentAttention(nn.Module):
    """Classifies clips from a few pixels of each frame, and learns where to look.

    Args:
        num_classes: The number of classes, or a mapping of head names to their numbers.
        glimpse_size: The width of the sharpest patch, in pixels.
        scales: The number of patches in a glimpse. Each is twice as wide as the last, and half as
            sharp.
        hidden_size: The size of the recurrent state.
        location_std: How far training explores around each chosen location. The picture is 2 wide.
        glimpses: How many glimpses it takes of each frame.
        encoder: A module from patches, ``[N, scales * 3, glimpse_size, glimpse_size]`` with the
            sharpest first, to ``[N, hidden_size]``. ``None`` is two linear layers.
        truncate_frames: Backpropagate through only this many of each clip's last frames. The
            earlier ones are still watched, but nothing is kept of them for the backward pass.
        memory_frames: Start with a state that keeps what it sees for up to about this many frames.
            Give a clip's length when training in chunks. ``None`` keeps it for a frame or two.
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
        memory_frames: int | None = None,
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
        checks.integer("memory_frames", memory_frames, minimum=1, optional=True)

        self._head_names = list(heads)
        self._glimpse_size, self._scales, self._glimpses = glimpse_size, scales, glimpses
        self._location_std = location_std
        self._truncate_frames = truncate_frames
        # The layers' names are the keys of users' checkpoints, and so must never change.
        self._encoder = (
            GlimpseEncoder(glimpse_size, scales, hidden_size) if encoder is None else encoder
        )
        self._where = nn.Linear(2, hidden_size)
        self._core = nn.GRUCell(hidden_size, hidden_size)
        if memory_frames is not None:
            lengthen_memory(self._core, memory_frames * glimpses)
        self._baseline = nn.Linear(hidden_size, 1)
        self._heads = nn.ModuleList(nn.Linear(hidden_size, count) for count in counts)
        # It gives a move from the last location, so an untrained model stays where it is.
        self._locator = nn.Linear(hidden_size, 2)
        nn.init.zeros_(self._locator.weight)
        nn.init.zeros_(self._locator.bias)

    @classmethod
    def from_checkpoint(cls, path: str | os.PathLike[str]) -> "RecurrentAttention":
        """Load what ``gpuload train`` wrote to ``path``, on the CPU and in evaluation mode."""
        saved = read_checkpoint(path)
        with torch.random.fork_rng(devices=[]):  # The weights that are drawn here are replaced.
            model = cls(**saved["model_options"])
        model.load_state_dict(saved["model"])
        return model.eval()

    def initial_state(self, rows: int) -> Tensor:
        """Return the state of ``rows`` rows that have seen nothing, as ``state=None`` means."""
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
        per_frame: bool = False,
    ) -> AttentionOutput:
        """Run over a padded batch. A clip's result does not depend on the other rows or padding.

        Args:
            video: The frames, as uint8 or float ``[B, T, 3, H, W]``.
            mask: Bool ``[B, T]``, True on real frames.
            sizes: ``[B, 2]``, each row's real height and width. ``None`` is ``H`` and ``W``.
            noise: ``[B, T, glimpses, 2]``, the exploration in units of ``location_std``. ``None``
                draws it from a standard normal in training mode, and uses none in evaluation.
            state: The ``state`` of the output for the chunk before. ``None`` starts afresh.
            first: Bool ``[B]``, True on the rows that start afresh whatever ``state`` holds.
            per_frame: Also give ``frame_logits``, which ``frame_loss()`` needs.
        """
        check_video(video, mask)
        (rows, length), device = mask.shape, video.device
        fresh = self.initial_state(rows)
        check_shape("sizes", sizes, [rows, 2])
        check_shape("noise", noise, [rows, length, self._glimpses, 2])
        check_shape("state", state, list(fresh.shape), "this video and model")
        check_first(first, rows)

        # A graph cannot leave out the padding, and BatchNorm must not learn from it.
        in_one_graph = (
            torch.compiler.is_compiling()
            and (state is not None or first is not None)
            and not learning_batch_norms(self._encoder)
        )
        plan = Steps.with_padding if in_one_graph else Steps.without_padding
        if not in_one_graph:
            mask = mask.cpu()  # This is the one wait for a GPU: the host must know where clips end.
        if noise is None:
            draw = torch.randn if self.training else torch.zeros
            noise = draw(rows, length, self._glimpses, 2, dtype=fresh.dtype, device=device)
        real = send(mask, device)
        offsets = zero_padding(self._location_std * send(noise, device).to(fresh.dtype), real)
        watch = partial(self._watcher().watch, video, read_sizes(sizes, video), offsets)
        state = fresh if state is None else send(state.detach(), device).to(fresh.dtype)
        if first is not None:
            state = fresh.where(send(first, device)[:, None], state)

        late, early = mask, None
        if length > (kept := self._truncate_frames or length):
            # This counts back from each clip's own end, so that the other rows change nothing.
            late = mask & (mask.flip(1).cumsum(1).flip(1) <= kept)
            with torch.no_grad():
                early = watch(plan(self._by_glimpse(mask & ~late), device), state)
            state = early.state
        seen = watch(plan(self._by_glimpse(late), device), state)
        trained = send(late, device)

        frame_logits = None
        if per_frame:
            hiddens = seen.after_frames()
            if early is not None:
                hiddens = hiddens.where(trained[..., None], early.after_frames())
            frame_logits = map_heads(lambda x: zero_padding(x, real), self._classify(hiddens))
        locations = seen.locations if early is None else seen.locations + early.locations
        return AttentionOutput(
            self._classify(seen.hidden),
            frame_logits,
            locations,
            seen.state,
            trained,
            seen.log_probs,
            seen.baselines,
        )

    def _watcher(self) -> Watcher:
        layers = self._encoder, self._where, self._core, self._locator, self._baseline
        replays = can_replay(self._encoder, self._where, self._core)
        return Watcher(*layers, self._glimpse_size, self._scales, self._location_std, replays)

    def _by_glimpse(self, mask: Tensor) -> Tensor:
        return mask.repeat_interleave(self._glimpses, 1)

    def _classify(self, hidden: Tensor) -> Tensor | dict[str, Tensor]:
        logits = [head(hidden) for head in self._heads]
        return dict(zip(self._head_names, logits, strict=True)) if self._head_names else logits[0]
