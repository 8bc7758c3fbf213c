"""Arrays with their labels and targets, checked against each other."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuload._common import checks
from gpuload.arrays.column import Arrays, Column, Given, parse_arrays
from gpuload.arrays.labels import checked_heads, named, parse_labels
from gpuload.labels.heads import Head


class Inputs(NamedTuple):
    """What the user gave, before any file is opened."""

    features: Given | list[Given]
    labels: dict[Head, NDArray[Any]]
    targets: dict[Head, Given | list[Given]]
    time_axis: int
    """It is that of the features alone."""

    @classmethod
    def parse(cls, arrays: Arrays, labels: Any, targets: Any, time_axis: int) -> "Inputs":
        checks.require(checks.is_integer(time_axis), "time_axis", time_axis, "an integer")
        heads = checked_heads("targets", targets).items()
        return cls(
            parse_arrays("arrays", arrays),
            parse_labels(labels),
            {head: parse_arrays(named("targets", head), given) for head, given in heads},
            int(time_axis),
        )


class Dataset:
    """Making one reads the files' headers."""

    def __init__(self, inputs: Inputs) -> None:
        self.features = Column("arrays", inputs.features, inputs.time_axis)
        self.labels = inputs.labels
        self.targets = {h: Column(named("targets", h), x) for h, x in inputs.targets.items()}
        lengths = self.features.lengths
        if not (isinstance(inputs.features, list) or self.features.frame_shape):
            raise ValueError(
                f"arrays has shape {[len(lengths), int(lengths[0])]}, and one array must be "
                "[N, T, features]. If it is one recording, [T, features], put it in a list. If it "
                "is N recordings of one feature, add a last axis."
            )
        for head, table in self.labels.items():
            self._require_count(named("labels", head), len(table))
        for head, target in self.targets.items():
            self._require_count(named("targets", head), len(target.lengths))
            if target.dtype.kind == "c" or target.bfloat16:
                raise ValueError(
                    f"{target.name(0)} must be integers, bool, or 16 to 64-bit floats."
                )
            if (target.lengths != lengths).any():
                number = int(np.argmax(target.lengths != lengths))
                raise ValueError(
                    f"{target.name(number)} has {target.lengths[number]:,} frames, but "
                    f"{self.features.name(number)} has {lengths[number]:,}. A target has a value "
                    "for each frame along its first axis, so cut or transpose it. Give values for "
                    "a whole array as labels=."
                )

    def _require_count(self, name: str, count: int) -> None:
        if count != len(self.features.lengths):
            raise ValueError(
                f"{name} must have an entry for each of the {len(self.features.lengths):,} arrays, "
                f"and has {count:,}."
            )
