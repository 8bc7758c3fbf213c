"""What a label may be."""

from collections.abc import Mapping
from typing import Any

from gpuload.checks import from_array, require

_EXPECTED = (
    "an int, a float, a non-empty sequence of either, or a mapping of names to those "
    "(give class names an integer id)"
)


def plain_label(label: Any, name: str) -> Any:
    """Return a checked copy of ``label``, with arrays and tensors as Python numbers."""
    if label is None:
        return None
    if isinstance(label, Mapping):
        require(bool(label) and all(isinstance(k, str) for k in label), name, label, _EXPECTED)
        return {head: _plain_value(value, f"{name}[{head!r}]") for head, value in label.items()}
    return _plain_value(label, name)


def _plain_value(value: Any, name: str) -> Any:
    value = from_array(value)
    if isinstance(value, list | tuple):
        items = [from_array(item) for item in value]
        require(bool(items) and all(map(_is_scalar, items)), name, value, _EXPECTED)
        return items if isinstance(value, list) else tuple(items)
    require(_is_scalar(value), name, value, _EXPECTED)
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
