"""Calling a user's augmentation on each row, with draws that a resumed run can repeat."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpuload._common import checks
from gpuload.batch.kornia import KorniaTransform, is_kornia
from gpuload.batch.padded import described
from gpuload.clips.errors import name_of
from gpuload.plan.randomness import Stream, generator
from gpuload.plan.rows import Row

Augment = Callable[[Tensor], Tensor]

_SHAPE_ADVICE = "To crop or scale, use size= and crop=, and to reorder the axes, layout=."
_DTYPE_ADVICE = (
    "For floats from 0 to 1, end with .mul(255).round().clamp(0, 255).byte(). To normalise, give "
    "the loader dtype=, mean= and std=."
)


def check_augment(augment: Augment | None) -> None:
    valid = augment is None or (callable(augment) and not isinstance(augment, type))
    checks.require(valid, "augment", augment, "a function of one row's frames, or None")
    if is_kornia(augment):
        KorniaTransform(augment)


def augment_rows(
    augment: Augment, video: Tensor, rows: Sequence[Row | None], seed: int, epoch: int
) -> None:
    """Replace the real frames of uint8 ``[B, T, 3, H, W]``. ``None`` stands for a filler row."""
    device, by_frame = video.device, False
    if is_kornia(augment):
        augment = kornia = KorniaTransform(augment)
        by_frame = kornia.draws_for_each_frame
    # What the loop around the loader has turned on must not change the pixels.
    with _random_state_kept(device), torch.no_grad(), torch.autocast(device.type, enabled=False):
        for padded, row in zip(video, rows, strict=True):
            if row is None:
                continue
            rng = generator(seed, epoch, Stream.AUGMENT, row.pick.random_key, row.pick.view)
            seeds = rng.integers(2**32, size=4).tolist()
            length, height, width = row.extent
            for frames in padded[:length, :, :height, :width].split(1 if by_frame else length):
                _seed(device, *seeds)
                frames.copy_(_augmented(augment, frames, row))


def _augmented(augment: Augment, frames: Tensor, row: Row) -> Tensor:
    try:
        # The function gets a copy, so it may change it, keep it, or return any view of it.
        result: Any = augment(frames.clone(memory_format=torch.contiguous_format))
    except Exception as error:
        error.add_note(
            f"It was raised by the augment= function, for {name_of(row.clip)}, which it was given "
            f"as {described(frames)}."
        )
        raise
    if not isinstance(result, Tensor):
        advice = "Return the frames alone, even if they were changed in place."
    elif result.shape != frames.shape:
        advice = _SHAPE_ADVICE
    elif result.dtype != torch.uint8:
        advice = _DTYPE_ADVICE
    else:
        return result
    raise ValueError(
        f"augment= returned {described(result)} for {name_of(row.clip)}. It must return a tensor "
        f"like the one that it is given: {described(frames)}, from 0 to 255. {advice}"
    )


def _seed(device: torch.device, host: int, on_device: int, numpy: int, python: int) -> None:
    """``torch.manual_seed`` is slower, and would seed every GPU of the machine."""
    torch.default_generator.manual_seed(host)
    np.random.seed(numpy)
    random.seed(python)
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(on_device).get_state()
        torch.get_device_module(device).set_rng_state(state, device)


@contextmanager
def _random_state_kept(device: torch.device) -> Iterator[None]:
    """A GPU's random state lies on the host, so nothing here waits for the device."""
    python, numpy = random.getstate(), np.random.get_state(legacy=False)
    devices = [] if device.type == "cpu" else [device]
    try:
        with torch.random.fork_rng(devices, device_type=device.type):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
