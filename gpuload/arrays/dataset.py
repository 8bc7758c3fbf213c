"""Arrays with their labels and targets, checked against each other."""

from typing import Any, NamedTuple

import numpy as np

from gpuload.arrays.column import Arrays, Column, Given, parse_arrays
from gpuload.arrays.labels import Heads, by_head, parse_labels


class Inputs(NamedTuple):
    """What the user gave, before any file is opened."""

    features: Given | list[Given]
    labels: Heads
    targets: dict[str | None, tuple[str, Given | list[Given]]]

    @classmethod
    def parse(cls, arrays: Arrays, labels: Any, targets: Any) -> "Inputs":
        heads = by_head("targets", targets).items()
        return cls(
            parse_arrays("arrays", arrays),
            parse_labels(labels),
            {head: (name, parse_arrays(name, given)) for head, (name, given) in heads},
        )


class Dataset:
    """Making one reads the files' headers."""

    def __init__(self, inputs: Inputs) -> None:
        self.features = Column("arrays", inputs.features)
        self.labels = inputs.labels
        self.targets = {head: Column(*named) for head, named in inputs.targets.items()}
        lengths = self.features.lengths
        if not (isinstance(inputs.features, list) or self.features.frame_shape):
            raise ValueError(
                f"arrays has shape {[len(lengths), int(lengths[0])]}, and one array must be "
                "[N, T, features]. If it is one recording, [T, features], put it in a list. If it "
                "is N recordings of one feature, add a last axis."
            )
        for head, table in self.labels.items():
            self._require_count("labels" if head is None else f"labels[{head!r}]", len(table))
        for head, target in self.targets.items():
            self._require_count(inputs.targets[head][0], len(target.lengths))
            if target.dtype.kind == "c" or target.bfloat16:
                raise ValueError(
                    f"{target.name(0)} must be integers, bool, or 16 to 64-bit floats."
                )
            for number in np.flatnonzero(target.lengths != lengths)[:1].tolist():
                raise ValueError(
                    f"{target.name(number)} has {target.lengths[number]:,} frames, but "
                    f"{self.features.name(number)} has {lengths[number]:,}. A target has a value "
                    "for each frame. Give values for a whole array as labels=."
                )

    def _require_count(self, name: str, count: int) -> None:
        if count != len(self.features.lengths):
            raise ValueError(
                f"{name} must have an entry for each of the {len(self.features.lengths):,} arrays, "
                f"and has {count:,}."
            )
