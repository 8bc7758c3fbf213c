"""Saying which classes a label stands for."""

from typing import Any

from gpuload.labels.classes import Classes, Names
from gpuload.labels.heads import by_head
from gpuload.labels.values import class_ids


def in_words(label: Any, classes: Classes) -> str:
    """Describe a label as in "verb: open (3), noun: door (8)"."""
    names, parts = by_head(classes), []
    for head, value in by_head(label).items():
        words = _value_in_words(value, names.get(head, {}))
        parts.append(words if head is None else f"{head}: {words}")
    return ", ".join(parts) or "no label"


def _value_in_words(value: Any, names: Names) -> str:
    if (ids := class_ids(value)) is None:
        numbers = value if isinstance(value, list | tuple) else [value]
        return " ".join(f"{number:g}" for number in numbers)
    words = (f"class {n}" if names.get(n, str(n)) == str(n) else f"{names[n]} ({n})" for n in ids)
    return " + ".join(words) or "no class"
