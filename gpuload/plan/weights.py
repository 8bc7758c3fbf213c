"""The ``weights`` option: how likely each clip is to be drawn."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gpuload._common import checks
from gpuload._common.messages import Message
from gpuload._common.wording import counted
from gpuload.labels.heads import Head, describe_heads
from gpuload.labels.values import class_ids, kind_of

Floats = NDArray[np.float64]
WeightsOption = Sequence[float] | NDArray[Any] | Tensor | Literal["balanced"] | None

_NO_CLASS = -1


class Weighed(NamedTuple):
    """The clips or arrays that weights are for."""

    noun: str
    total: int | None
    """It is ``None`` until a file of stacked arrays has been opened."""
    name: Callable[[int], str]
    labels: Callable[[], Mapping[Head, Iterable[Any]]]


class GivenWeights:
    def __init__(self, given: Any, weighed: Weighed) -> None:
        try:
            values = np.array(checks.from_array(given), "<f8")
        except (TypeError, ValueError, OverflowError):
            values = np.empty(())
        expected = f"a number for each {weighed.noun}, 'balanced' or None"
        checks.require(values.ndim == 1, "weights", given, expected)
        self._values: Floats = values
        self.require_count(weighed)
        if not (valid := np.isfinite(values) & (values >= 0)).all():
            number = int(valid.argmin())
            raise ValueError(
                f"weights[{number}], for {weighed.name(number)}, is {values[number]}. "
                "A weight must be a finite number of at least 0."
            )
        if not values.any():
            raise ValueError(f"weights are all 0, so no {weighed.noun} could be drawn.")
        self._digest = hashlib.sha256(np.abs(values).data).hexdigest()[:16]

    def require_count(self, weighed: Weighed) -> None:
        have, want = len(self._values), weighed.total
        if want is not None and have != want:
            fault = (
                f"weights[{want}] is for none" if have > want else f"{weighed.name(have)} has none"
            )
            raise ValueError(
                f"weights has {counted(have, 'number')} for {counted(want, weighed.noun)}, so "
                f"{fault}. Give one for each, in the same order."
            )

    def among(self, usable: NDArray[np.bool_]) -> Floats:
        return np.where(usable, self._values, 0.0)

    def __str__(self) -> str:
        """A saved state, and the other ranks, know the weights by this."""
        return f"numbers with the digest {self._digest}"


class BalancedWeights:
    """A draw takes any class, and then any of its clips. Those with none are one more class."""

    def __init__(self, weighed: Weighed) -> None:
        heads = weighed.labels()
        if len(heads) != 1:
            raise _unbalanced(weighed, describe_heads(heads) if heads else "no labels")
        (labels,) = heads.values()
        numbers: dict[Any, int] = {}
        self._labels = np.fromiter(
            (numbers.setdefault(_hashable(label), len(numbers)) for label in labels), np.int64
        )
        """For each clip, its label's number among those that differ."""
        members = []
        for label, number in numbers.items():
            if (classes := class_ids(label)) is None:
                raise _unbalanced(weighed, f"labels that are no classes ({kind_of(label)})")
            members += [(number, own) for own in classes or [_NO_CLASS]]
        self._members, classes_of = np.array(members, np.int64).reshape(-1, 2).T
        self._classes = np.unique(classes_of, return_inverse=True)[1]
        """Label ``_members[i]`` has the class ``_classes[i]``."""

    def require_count(self, weighed: Weighed) -> None:
        """The labels are checked by themselves."""

    def among(self, usable: NDArray[np.bool_]) -> Floats:
        """Only the usable clips are counted, so a class is not short of those that it has lost."""
        class_sizes = np.bincount(self._classes, np.bincount(self._labels, usable)[self._members])
        by_label = np.bincount(self._members, 1 / class_sizes.clip(1)[self._classes])
        return np.where(usable, by_label[self._labels], 0.0)

    def __str__(self) -> str:
        """The labels are in a saved state already."""
        return "balanced"


Weights = GivenWeights | BalancedWeights


def parse_weights(given: WeightsOption, weighed: Weighed) -> Weights | None:
    if isinstance(given, str) and given == "balanced":
        return BalancedWeights(weighed)
    return None if given is None else GivenWeights(given, weighed)


def _hashable(label: Any) -> Any:
    return tuple(map(_hashable, label)) if isinstance(label, list) else label


def _unbalanced(weighed: Weighed, what: str) -> ValueError:
    template = (
        "{weights='balanced'} needs one head of class ids or multi-hot labels, and the {noun}s "
        "have {what}. Give them such labels, or pass the loader a weight for each {noun}."
    )
    return ValueError(Message(template, noun=weighed.noun, what=what))
