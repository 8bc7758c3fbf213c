"""The labelled spans of one video, which an untrimmed clip carries."""

import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuload._common.wording import counted
from gpuload.labels.heads import Head, by_head, from_heads
from gpuload.labels.values import kind_of

Backgrounds = dict[Head, float | None]
"""For each head, its value outside every segment. It is ``None`` for a multi-hot head."""


class Segment(NamedTuple):
    """One labelled span of an untrimmed video. It is a named tuple, and an item of
    ``clip.segments``.
    """

    start_s: float
    """When the span starts, in seconds from the start of the video."""
    end_s: float | None
    """When the span ends. ``None`` is the end of the video."""
    label: Any
    """The label of the frames in the span, in any form that a :class:`Clip` takes."""


class Segments(Sequence[Segment]):
    """At least one, in order of their starts. The windows of a video share them."""

    def __init__(self, segments: Iterable[Segment], backgrounds: Backgrounds) -> None:
        self._segments = tuple(sorted(segments, key=lambda segment: segment.start_s))
        self.backgrounds = backgrounds

    @cached_property
    def edges_s(self) -> NDArray[np.float64]:
        """``[2, N]``: the starts and the ends."""
        return np.array([(own.start_s, own.end_s or math.inf) for own in self._segments]).T.copy()

    @cached_property
    def kind(self) -> str:
        """Videos can share a batch if their kinds are equal."""
        heads = sorted(self.backgrounds, key=str)
        background = from_heads({head: self.backgrounds[head] for head in heads})
        return f"segments, each with {kind_of(self[0].label)}, on a background of {background}"

    @cached_property
    def digest(self) -> str:
        text = json.dumps([from_heads(self.backgrounds), self._segments], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def background_label(self) -> Any:
        """Return the label of a frame that is in no segment."""
        heads = {}
        for head, value in by_head(self[0].label).items():
            background = self.backgrounds[head]
            filling = 0.0 if background is None else background
            heads[head] = [filling] * len(value) if isinstance(value, list | tuple) else filling
        return from_heads(heads)

    def __len__(self) -> int:
        return len(self._segments)

    def __getitem__(self, item: Any) -> Any:
        return self._segments[item]

    def __eq__(self, other: object) -> bool:
        return self.digest == other.digest if isinstance(other, Segments) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'segment')}>"
