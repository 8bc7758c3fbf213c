"""Running a module on the real frames of a padded batch: all at once, or one after another."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gpuload.nn.inputs import check_first
from gpuload.nn.masks import check_mask, send, zero_padding
from gpuload.nn.packing import lay_out
from gpuload.nn.small_batches import call_on_frames, check_rows, map_tensors


def map_frames(module: Callable[[Tensor], Any], x: Tensor, mask: Tensor) -> Any:
    """Run a module once, on the real frames of ``[B, T, ...]``, so BatchNorm sees no padding.

    Returns ``[B, T, ...]``, zero where padded. If the module gives a tuple, dict or dataclass of
    tensors, such as transformers' ``ModelOutput``, the result is one of the same type.

    Args:
        module: It takes all the real frames together, as ``[N, ...]``.
        x: A padded batch, ``[B, T, ...]``.
        mask: Bool ``[B, T]``, True on real frames.
    """
    check_mask(mask, x)
    rows, times = send(mask.cpu().nonzero(), x.device).unbind(1)
    result = call_on_frames(module, x[rows, times])
    return map_tensors(lambda values: _spread(values, rows, times, mask), result)


def scan(
    cell: Callable[[Tensor, Any], Any],
    x: Tensor,
    mask: Tensor,
    state: Any = None,
    *,
    first: Tensor | None = None,
) -> tuple[Tensor, Any]:
    """Run ``state = cell(frame, state)`` over each row's real frames, in order.

    Args:
        cell: One step, such as an ``nn.GRUCell`` or ``nn.LSTMCell``. It gets only the rows that
            still have a frame, in an order of their own, so whatever belongs to a row must be in
            the state.
        x: A padded batch, ``[B, T, ...]``.
        mask: Bool ``[B, T]``, True on real frames.
        state: The state to start from, as ``[B, ...]`` or a tuple of such tensors. ``None`` is
            passed to the first call.
        first: Bool ``[B]``, True on the rows that start afresh, as if ``state`` were ``None``.

    Returns:
        The state after each frame, or its first item if it is a tuple, as ``[B, T, ...]`` and zero
        where padded; and each row's final state. A row with no real frame keeps ``state``, or zero.
    """
    check_mask(mask, x)
    check_rows("state", state, len(x))
    check_first(first, len(x))
    if state is None:
        first = None
    elif first is not None:
        kept = ~send(first, x.device)
        state = map_tensors(lambda tensor: zero_padding(tensor, kept), state)
    rows, times, counts, order = lay_out(mask, x.device)
    start = map_tensors(lambda tensor: tensor[order], state)

    sizes = counts.tolist() or [0]
    state, finished = _rows(start, 0, sizes[0]), []
    outputs: list[Tensor] = []
    # The last count is -1, and not 0, so that even a call on no rows leaves a finished state.
    for frames, going_on in zip(x[rows, times].split(sizes), [*sizes[1:], -1], strict=True):
        if first is None or outputs:
            state = call_on_frames(cell, frames, state)
        else:
            state = _restart(cell, frames, state, send(first, x.device)[order[: len(frames)]])
        outputs.append(_first_tensor(state).clone())  # A cell may change its state in place.
        if going_on < len(frames):
            finished.append(_rows(state, max(going_on, 0), None))
            state = _rows(state, 0, going_on)

    if start is None:
        idle = map_tensors(lambda s: s.new_zeros(len(x) - sizes[0], *s.shape[1:]), finished[0])
    else:
        idle = _rows(start, sizes[0], None)
    places = order.argsort()
    final = map_tensors(lambda *parts: torch.cat(parts)[places], *finished[::-1], idle)
    return _spread(torch.cat(outputs), rows, times, mask), final


def _restart(cell: Callable[[Tensor, Any], Any], frames: Tensor, state: Any, first: Tensor) -> Any:
    """Call the cell once for each kind of row, as only it knows what to make of ``None``."""
    new, old = first.nonzero()[:, 0], (~first).nonzero()[:, 0]
    begun = call_on_frames(cell, frames[new], None)
    continued = call_on_frames(cell, frames[old], map_tensors(lambda tensor: tensor[old], state))
    places = torch.cat([new, old]).argsort()
    return map_tensors(lambda *parts: torch.cat(parts)[places], begun, continued)


def _rows(state: Any, start: int, stop: int | None) -> Any:
    return map_tensors(lambda tensor: tensor[start:stop], state)


def _first_tensor(state: Any) -> Tensor:
    tensors: list[Tensor] = []
    map_tensors(tensors.append, state)
    return tensors[0]


def _spread(values: Tensor, rows: Tensor, times: Tensor, mask: Tensor) -> Tensor:
    padded = values.new_zeros(*mask.shape, *values.shape[1:])
    padded[send(rows, values.device), send(times, values.device)] = values
    return padded
