"""What a label may be."""

from collections.abc import Mapping
from typing import Any

from gpuload._common.checks import from_array, require

NO_LABEL = -100
"""The class id that torch's losses ignore."""

_EXPECTED = (
    "an int, a float, a non-empty sequence of either, or a mapping of names to those "
    "(give class names an integer id)"
)


def plain_label(label: Any) -> Any:
    """Return a checked copy of ``label``, with arrays and tensors as Python numbers."""
    if label is None or (type(label) is int and label.bit_length() < 64):
        return label
    if not isinstance(label, dict) and not isinstance(label, Mapping):  # The second test is slow.
        return _plain_value(label, None)
    heads = dict(label)
    valid = bool(heads)
    for head, value in heads.items():
        valid = valid and isinstance(head, str)
        if type(value) is not int or value.bit_length() >= 64:
            heads[head] = _plain_value(value, head)
    require(valid, "label", label, _EXPECTED)
    return heads


def _plain_value(value: Any, head: str | None) -> Any:
    name, value = "label" if head is None else f"label[{head!r:.100}]", from_array(value)
    if not isinstance(value, list | tuple):
        require(_is_scalar(value), name, value, _EXPECTED)
        return value
    sequence_type = list if isinstance(value, list) else tuple
    if set(map(type, value)) == {float}:
        return sequence_type(value)  # Clips share a plain tuple, such as a long multi-hot one.
    value = sequence_type(map(from_array, value))
    require(bool(value) and all(map(_is_scalar, value)), name, value, _EXPECTED)
    return value


def _is_scalar(value: object) -> bool:
    return isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**63)


def kind_of(label: Any) -> str:
    """Describe a label's type and shape. Labels can share a batch if their kinds are equal."""
    if label is None:
        return "no label"
    if isinstance(label, dict):
        return "{" + ", ".join(f"{head!r}: {kind_of(label[head])}" for head in sorted(label)) + "}"
    if isinstance(label, list | tuple):
        return f"{len(label)} {'floats' if holds_floats(label) else 'ints'}"
    return "a float" if isinstance(label, float) else "an int"


def holds_floats(value: Any) -> bool:
    """Whether one head of a label arrives in a batch as floats."""
    numbers = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(number, float) for number in numbers)


def class_ids(value: Any) -> list[int] | None:
    """Return the classes in one head of a label, or ``None`` if it is not an id or multi-hot."""
    if isinstance(value, int):
        return [int(value)] if value >= 0 else []
    if isinstance(value, list | tuple) and set(value) <= {0, 1} and float in map(type, value):
        return [number for number, present in enumerate(value) if present]
    return None
