"""Where the windows of a clip lie. The same arithmetic serves seconds and whole frames."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuload._common.checks import one_of

Tail = Literal["keep", "drop", "align"]


@dataclass(frozen=True, slots=True)
class WindowRule:
    """Windows start at 0, ``step``, ``2 * step``... Integers in give integers out.

    ``tail`` is the fate of what the last whole window leaves uncovered. With a length of 4 and a
    step of 3, a clip of 9 gives 0-4 and 3-7, and then 6-9 (``"keep"``), 5-9 (``"align"``) or no
    more (``"drop"``). A clip shorter than a window gives one short window, except with ``"drop"``.
    """

    length: float
    step: float
    tail: Tail = "keep"
    tolerance: float = 0
    """A clip may be this much too short for a whole window, or too long without having a tail."""

    def __post_init__(self) -> None:
        one_of("tail", self.tail, get_args(Tail))

    def counts(self, durations: ArrayLike, reaches: ArrayLike | None = None) -> NDArray[np.int64]:
        """How many windows each clip has.

        A clip has a tail only if its whole windows stop short of its entry in ``reaches``, which
        by default is its end.
        """
        ends = np.asarray(durations)
        reach = ends - self.tolerance if reaches is None else np.asarray(reaches)
        whole = np.maximum((ends + self.tolerance - self.length) // self.step + 1, 0)
        more = (whole - 1) * self.step + self.length < reach
        if self.tail == "keep":  # A step longer than a window may leap over the tail.
            more &= whole * self.step < reach
        counts = whole if self.tail == "drop" else np.where(whole, whole + more, ends > 0)
        return np.asarray(counts, np.int64)

    def spans(self, durations: ArrayLike, numbers: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
        """The start and stop of window ``numbers[i]`` of a clip that lasts ``durations[i]``."""
        ends, starts = np.asarray(durations), np.asarray(numbers) * self.step
        if self.tail == "align":
            overhangs = starts + self.length > ends + self.tolerance
            starts = np.where(overhangs, np.maximum(ends - self.length, 0), starts)
        return starts, np.minimum(starts + self.length, ends)

    def all_spans(
        self, durations: ArrayLike, reaches: ArrayLike | None = None
    ) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """For every window of every clip, in order: the clip's position, the start and the stop."""
        counts = self.counts(durations, reaches)
        clips = np.repeat(np.arange(len(counts)), counts)
        numbers = np.arange(len(clips)) - (np.cumsum(counts) - counts)[clips]
        return clips, *self.spans(np.asarray(durations)[clips], numbers)
