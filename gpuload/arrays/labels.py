"""Labels of whole arrays, as tables with a row for each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuload._common import checks
from gpuload._common.quoting import brief
from gpuload.labels.heads import Head, by_head

BEYOND_INT64 = "holds an integer of 2**63 or more, which int64 cannot. Number such ids from 0."


def checked_heads(option: str, given: Any) -> dict[Head, Any]:
    """Divide what was given as ``labels=`` or ``targets=`` into its heads."""
    if isinstance(given, Mapping):
        valid = bool(given) and all(isinstance(head, str) for head in given)
        checks.require(valid, f"The keys of {option}", list(given)[:5], "one or more names")
    return by_head(given)


def named(option: str, head: Head) -> str:
    """Return what the user calls one head of an option."""
    return option if head is None else f"{option}[{brief(head)}]"


def parse_labels(labels: Any) -> dict[Head, NDArray[Any]]:
    """Return copies, as int64 or float32."""
    if isinstance(labels, Sequence) and labels and all(label is None for label in labels):
        return {}  # These are the labels of unlabelled clips.
    if isinstance(labels, Sequence) and labels and isinstance(labels[0], Mapping):
        for number, label in enumerate(labels):
            valid = isinstance(label, Mapping) and label.keys() == labels[0].keys()
            checks.require(valid, f"labels[{number}]", label, f"a mapping of {list(labels[0])}")
        labels = {head: [label[head] for label in labels] for head in labels[0]}
    heads = checked_heads("labels", labels)
    return {head: _table(named("labels", head), values) for head, values in heads.items()}


def _table(name: str, values: Any) -> NDArray[Any]:
    if isinstance(values, Sequence) and not isinstance(values, str):
        values = [checks.from_array(value) for value in values]
    is_plain = isinstance(values, np.ndarray) and not np.ma.is_masked(values)
    try:
        table = np.array(values if is_plain else checks.from_array(values))
    except ValueError:
        table = np.array(None)
    if table.ndim == 0 or table.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must have a number, or numbers of one shape, for each array, got "
            f"{values!r:.60}. Give class names an integer id, and per-frame values as targets=."
        )
    # NumPy makes floats of a list that has such an integer beside smaller ones.
    if (table >= 2.0**63).any() and any(
        checks.is_integer(x) and x >= 2**63 for x in np.array(values, object).flat
    ):
        raise ValueError(f"{name} {BEYOND_INT64}")
    return table.astype(np.float32 if table.dtype.kind == "f" else np.int64, copy=False)
