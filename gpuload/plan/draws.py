"""Drawing an epoch's clips with replacement, for ``weights`` and ``epoch_size``."""

import numpy as np

from gpuload._common.messages import Message
from gpuload.index.types import Integers
from gpuload.plan.weights import Floats, Weights


class Draws:
    """``windows`` is for an ``ArrayLoader``, and says how many each array has.

    Its weights are then those of arrays, and a draw takes any window of the array that it falls on.
    A clip whose length is 0 cannot be loaded, and is never drawn.
    """

    def __init__(
        self, count: int, weights: Weights | None, lengths: Integers, windows: Integers | None
    ) -> None:
        self.count, self._windows = count, windows
        usable = (lengths if windows is None else windows) > 0
        if weights is not None:
            chances = weights.among(usable)
        else:
            chances = (usable if windows is None else windows).astype(np.float64)
        if not chances.any():
            template = (
                "There is nothing to draw, as all that {@weights} or {@epoch_size} could take "
                "{are}. The first is number {first}."
            )
            are = "are unreadable" if windows is None else "are shorter than one window"
            first = (~usable if weights is None else weights.among(~usable) > 0).argmax()
            raise ValueError(Message(template, are=are, first=first))
        self._edges: Floats = (chances / chances.max()).cumsum()  # Huge weights must not overflow.
        self._edges /= self._edges[-1]

    def draw(self, rng: np.random.Generator) -> Integers:
        """Return the clip's or window's number for each draw. They are not yet shuffled."""
        # Among millions of clips, sorted points are found several times as fast.
        drawn = self._edges.searchsorted(np.sort(rng.random(self.count)), side="right")
        if (windows := self._windows) is None:
            return drawn
        numbers: Integers = (windows.cumsum() - windows)[drawn] + rng.integers(windows[drawn])
        return numbers
