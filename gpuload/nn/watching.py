"""The model's loop: move the gaze, take a glimpse, and remember it.

Autograd would make a whole gradient of each weight at every step, and add them up. So the loop
records no gradient, and its steps are then replayed all at once to give them one. Only
where that could give another result does the loop leave each step to autograd.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gpuload._common.messages import Message
from gpuload.nn.encoder import GlimpseEncoder
from gpuload.nn.gru import Gates, replay_steps, take_step, weights_of
from gpuload.nn.sensor import Sensor
from gpuload.nn.small_batches import call_on_frames
from gpuload.nn.steps import Steps

_MOVE_SCALE = 0.1
"""Adam steps as far on REINFORCE's noise as on a signal. At full scale, the gaze wanders off."""
_WRONG_ENCODER = "the encoder's result must be [N, {@hidden_size}], here {shape}, got {found}."


class Watched(NamedTuple):
    """The first three are ``[B, T, glimpses, ...]``, and zero where no glimpse was taken."""

    locations: Tensor
    log_probs: Tensor
    baselines: Tensor
    hidden: Tensor
    """Each row's last hidden state, with its gradient."""
    state: Tensor
    """Each row's last location, and then that hidden state, with no gradient."""
    hiddens: Tensor
    frame_ends: Tensor
    """``[B, T]``: which of all the ``hiddens`` each row has after each frame."""

    def after_frames(self) -> Tensor:
        return self.hiddens.index_select(0, self.frame_ends.flatten()).view(
            *self.frame_ends.shape, -1
        )


class Watcher(NamedTuple):
    """The layers and options of a model that its loop uses."""

    encoder: nn.Module
    where: nn.Linear
    core: nn.GRUCell
    locator: nn.Linear
    baseline: nn.Linear
    glimpse_size: int
    scales: int
    location_std: float
    replays: bool

    def watch(
        self, video: Tensor, sizes: Tensor, offsets: Tensor, steps: Steps, state: Tensor
    ) -> Watched:
        """Go on from ``state``. ``offsets`` is the exploration, ``[B, T, glimpses, 2]``."""
        shape = offsets.shape[:3]
        offsets = offsets.flatten(1, 2)[steps.rows, steps.columns]
        locations, hiddens, notes = self._loop(video, sizes, offsets, steps, state, shape[2])

        latest, taken = steps.latest(), slice(len(state), None)
        before = latest[steps.rows, steps.columns]
        torch.clear_autocast_cache()  # Older torch would reuse weights cast with no gradient.
        if self.replays and torch.is_grad_enabled():
            gates, notes = Gates(*notes[:4]), notes[4:]
            encoder = self.encoder
            what = encoder.replay(*notes) if isinstance(encoder, GlimpseEncoder) else notes[0]
            inputs = self._with_location(what, locations[taken])
            after = replay_steps(self.core, inputs, hiddens[before], hiddens[taken], gates, steps)
            hiddens = torch.cat([hiddens[: len(state)], after])

        records = torch.cat(
            [locations[taken], *self._judge(hiddens.index_select(0, before), offsets)], 1
        )
        records = steps.spread(records).view(*shape, 4)
        hidden = hiddens.index_select(0, latest[:, -1])
        state = torch.cat([locations[latest[:, -1]], hidden.detach()], 1)
        frame_ends = latest[:, shape[2] :: shape[2]]
        by_glimpse = records[..., :2].detach(), records[..., 2], records[..., 3]
        return Watched(*by_glimpse, hidden, state, hiddens, frame_ends)

    def _loop(
        self,
        video: Tensor,
        sizes: Tensor,
        offsets: Tensor,
        steps: Steps,
        state: Tensor,
        glimpses: int,
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return every location and hidden state, after the rows' first, and the replay's notes."""
        locations, hiddens = [state[:, :2]], [state[:, 2:].to(self.where.weight.dtype)]
        location, hidden, notes = locations[0][steps.order], hiddens[0][steps.order], []
        sizes = sizes[steps.rows]
        if steps.real is not None:  # Padding may hold NaN, and nothing is inside an empty picture.
            sizes = sizes * steps.real
        sensor = Sensor(video, self.glimpse_size, self.scales, offsets.dtype)
        packed = offsets, *sensor.aim(steps.rows, steps.columns // glimpses, sizes)
        reals = [None] * len(steps.counts) if steps.real is None else steps.real.split(steps.counts)
        for real, offset, *frames in zip(
            reals, *(x.split(steps.counts) for x in packed), strict=True
        ):
            if len(offset) < len(hidden):
                location, hidden = location[: len(offset)], hidden[: len(offset)]
            with torch.no_grad():
                aimed = location.add(self.locator(hidden), alpha=_MOVE_SCALE)
                moved = (aimed + offset).clamp(-1, 1).detach()  # Or forward mode would follow it.
            patches = sensor.look(moved, *frames).to(self.where.weight.dtype)
            updated, note = self._remember(patches, moved, hidden)
            location = moved if real is None else moved.where(real, location)
            hidden = updated if real is None else updated.where(real, hidden)
            locations.append(location)
            hiddens.append(hidden)
            if torch.is_grad_enabled():
                notes.append(note)
        joined = [torch.cat(parts) for parts in zip(*notes, strict=True)]
        return torch.cat(locations), torch.cat(hiddens), joined

    def _remember(
        self, patches: Tensor, location: Tensor, hidden: Tensor
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return the next hidden state, and what a replay needs to give it its gradient.

        Before a replay, only a user's encoder, and a video that needs one, get a gradient here.
        """
        what, note = self._encode(patches)
        if not self.replays:
            return self.core(self._with_location(what, location), hidden).to(hidden.dtype), ()
        with torch.no_grad():
            inputs = self._with_location(what, location)
            updated, gates = take_step(weights_of(self.core), inputs, hidden)
        return updated, (*gates, *note)

    def _encode(self, patches: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return the features, and what must be noted to give them a gradient afterwards."""
        if self.replays and isinstance(self.encoder, GlimpseEncoder):
            return self.encoder.preview(patches)
        what = call_on_frames(self.encoder, patches)
        shape = [len(patches), self.core.hidden_size]
        found = list(what.shape) if isinstance(what, Tensor) else type(what)
        if found != shape:
            raise ValueError(Message(_WRONG_ENCODER, shape=shape, found=found))
        return what, (what,)

    def _with_location(self, what: Tensor, locations: Tensor) -> Tensor:
        where: Tensor = self.where(locations.to(self.where.weight.dtype))
        return (what + where).relu()

    def _judge(self, hiddens: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability of the move from each state, and the reward expected there."""
        mean = _MOVE_SCALE * self.locator(hiddens).to(offsets.dtype)
        # REINFORCE needs the sample as a constant, and its probability before it is clamped.
        sample = (mean + offsets).detach()
        log_probs = (sample - mean).square().sum(1, keepdim=True) / (-2 * self.location_std**2)
        return log_probs, self.baseline(hiddens.detach()).to(offsets.dtype)
