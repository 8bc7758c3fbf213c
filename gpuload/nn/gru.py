"""Torch's GRU cell, with its gradient worked out for all the steps of a batch together."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gpuload.nn.steps import Steps


class Gates(NamedTuple):
    """A step gives ``keep * before + (1 - keep) * new``. ``new`` takes ``reset * recalled``."""

    reset: Tensor
    keep: Tensor
    recalled: Tensor
    new: Tensor


@torch.no_grad()
def lengthen_memory(cell: nn.GRUCell, steps: int) -> None:
    """Spread the units' memories from a step or two to ``steps``, by the bias of their keep gates.

    No gradient leaves a chunk, so a cell that forgets within one can hardly learn not to.
    """
    cell.bias_hh.chunk(3)[1].add_(torch.linspace(0, math.log(steps), cell.hidden_size))


def weights_of(cell: nn.GRUCell) -> tuple[Tensor, ...]:
    return cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh


def take_step(weights: Sequence[Tensor], inputs: Tensor, before: Tensor) -> tuple[Tensor, Gates]:
    """Return what the cell would, and its gates, which the cell itself does not show."""
    input_weight, state_weight, input_bias, state_bias = weights
    # The state would drift if autocast rounded it to 16 bits at every step.
    from_inputs = functional.linear(inputs, input_weight, input_bias).to(before.dtype)
    from_state = functional.linear(before, state_weight, state_bias).to(before.dtype)
    widths = [2 * before.shape[1], before.shape[1]]
    input_gates, offered = from_inputs.split(widths, 1)
    state_gates, recalled = from_state.split(widths, 1)
    reset, keep = (input_gates + state_gates).sigmoid().chunk(2, 1)
    new = offered.addcmul(reset, recalled).tanh()
    return new.lerp(before, keep), Gates(reset, keep, recalled, new)


def replay_steps(
    cell: nn.GRUCell, inputs: Tensor, before: Tensor, after: Tensor, gates: Gates, steps: Steps
) -> Tensor:
    """Give ``after`` its gradient, which flows through every earlier step. All are packed."""
    if steps.real is not None:  # Padding keeps the whole state.
        gates = gates._replace(keep=gates.keep.where(steps.real, 1))
    outputs: Tensor = _Replay.apply(  # type: ignore[no-untyped-call]
        inputs.to(after.dtype), *weights_of(cell), before, *gates, after, steps.counts
    )
    return outputs


def _take_steps(state: Tensor, counts: list[int], inputs: Tensor, *weights: Tensor) -> Tensor:
    states = []
    for own in inputs.split(counts):
        state, _ = take_step(weights, own, state[: len(own)])
        states.append(state)
    return torch.cat(states)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *tensors, after, ctx.counts = arguments
        ctx.save_for_backward(*tensors)
        outputs: Tensor = after.clone()
        return outputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, *weights, before, reset, keep, recalled, new = ctx.saved_tensors
        if torch.is_grad_enabled():  # A second derivative needs autograd's own record of the steps.
            steps = partial(_take_steps, before, ctx.counts)
            return *torch.func.vjp(steps, inputs, *weights)[1](gradient), *[None] * 7
        input_weight, state_weight, _, _ = weights
        # These are the slopes of a step's result by what goes into each gate.
        by_new = (1 - keep) * (1 - new * new)
        by_recalled = by_new * reset
        by_reset = by_recalled * recalled * (1 - reset)
        by_keep = (before - new) * keep * (1 - keep)
        slopes = torch.stack([by_reset, by_keep, by_recalled], 1)

        # Only this must go a step at a time: a state's gradient includes that of the next.
        totals, of_gates, passed = [], [], None
        parts = (x.split(ctx.counts)[::-1] for x in (gradient, keep, slopes))
        for total, kept, slope in zip(*parts, strict=True):
            if passed is not None:
                ending = len(total) - len(passed)
                total = total + (functional.pad(passed, (0, 0, 0, ending)) if ending else passed)
            totals.append(total)
            of_gates.append((total[:, None] * slope).reshape(len(total), len(state_weight)))
            passed = torch.addmm(total * kept, of_gates[-1], state_weight)

        of_state = torch.cat(of_gates[::-1])
        of_offered = torch.cat(totals[::-1]) * by_new
        of_inputs = torch.cat([of_state[:, : -new.shape[1]], of_offered], 1)
        of_weights = of_inputs.T @ inputs, of_state.T @ before, of_inputs.sum(0), of_state.sum(0)
        return of_inputs @ input_weight, *of_weights, *[None] * 7
