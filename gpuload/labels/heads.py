"""One shape for labels, whether they are single values or mappings of names to values.

Each name of such a mapping is a head, such as "verb". Classes, targets and a model's logits are
divided into heads in the same way.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

Head = str | None
"""``None`` is the only head of a label that is not a mapping."""


def by_head(value: Any) -> dict[Head, Any]:
    """Return the value of each head. ``None`` and an empty mapping have no heads."""
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return dict(value)
    return {} if value is None else {None: value}


def from_heads(heads: Mapping[Head, Any]) -> Any:
    """Undo :func:`by_head`."""
    if None in heads:
        return heads[None]
    return dict(heads) or None


def map_heads(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply ``function`` to each head, and return the results in the shape of ``value``."""
    if isinstance(value, dict):
        return {head: function(own) for head, own in value.items()}
    return None if value is None else function(value)


def head_name(head: Head) -> str:
    """Return what reports and messages call a head."""
    return "label" if head is None else head


def describe_heads(heads: Iterable[Head]) -> str:
    named = sorted(head for head in heads if head is not None)
    return f"the label heads {', '.join(named)}" if named else "a single label"
