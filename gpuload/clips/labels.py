"""What a label may be."""

from collections.abc import Mapping
from typing import Any

from gpuload._common.checks import from_array, require

_EXPECTED = (
    "an int, a float, a non-empty sequence of either, or a mapping of names to those "
    "(give class names an integer id)"
)


def plain_label(label: Any) -> Any:
    """Return a checked copy of ``label``, with arrays and tensors as Python numbers."""
    if label is None or (type(label) is int and label.bit_length() < 64):
        return label
    if not isinstance(label, dict) and not isinstance(label, Mapping):  # The second is slow.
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
    value = from_array(value)
    if not isinstance(value, list | tuple):
        valid = _is_scalar(value)
    elif not (valid := set(map(type, value)) == {float}):
        items = [from_array(item) for item in value]
        valid = bool(items) and all(map(_is_scalar, items))
        value = items if isinstance(value, list) else tuple(items)
    require(valid, "label" if head is None else f"label[{head!r}]", value, _EXPECTED)
    if isinstance(value, list | tuple):  # A plain tuple is shared, not copied.
        return list(value) if isinstance(value, list) else tuple(value)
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
        return f"{len(label)} {'floats' if any(isinstance(x, float) for x in label) else 'ints'}"
    return "a float" if isinstance(label, float) else "an int"
