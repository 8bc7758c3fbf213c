"""Asking a user's ``choose_frames`` for a row's frames, and checking its answer."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuload._common import checks
from gpuload._common.quoting import brief
from gpuload.clips import Clip
from gpuload.clips.errors import name_of
from gpuload.index.types import Integers, VideoIndex
from gpuload.plan import timing

ChooseFrames = Callable[[NDArray[np.float64], int, np.random.Generator], ArrayLike]


def chosen_frames(
    choose: ChooseFrames,
    count: int,
    clip: Clip,
    index: VideoIndex,
    view: int,
    rng: np.random.Generator,
) -> Integers:
    """No error from here is of a kind that could be taken for a bad clip, and be skipped."""
    own = timing.own_frames(clip, index)
    times_s = np.array(index.times_s[own.start : own.stop])  # The function may write to its copy.
    try:
        answer = choose(times_s, view, rng)
    except Exception as error:
        raise RuntimeError(
            f"choose_frames raised {type(error).__name__} for {name_of(clip)}, whose times_s has "
            f"length {len(own)}: {error}"
        ) from error
    positions = checks.from_array(answer)
    if isinstance(positions, list | tuple | range):
        positions = [checks.from_array(position) for position in positions]
    if problem := _problem(positions, count, len(own)):
        raise ValueError(
            f"choose_frames must return num_frames={count} integers from 0 to {len(own) - 1} for "
            f"{name_of(clip)}, but returned {problem}"
        )
    return own.start + np.array(positions, np.int64)


def _problem(positions: object, count: int, length: int) -> str | None:
    if not isinstance(positions, list):
        return f"{brief(positions)}. Return a list or an array."
    for position in positions:
        if not checks.is_integer(position):
            return f"{brief(position)} among them. Return a flat sequence, and round it to int."
        if not 0 <= position < length:
            return f"{position} among them. Clip them to len(times_s) - 1, or wrap them round."
    if len(positions) != count:
        return f"{len(positions)} of them. Repeat frames if the clip is too short."
    return None
