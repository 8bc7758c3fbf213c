"""Reading labels of every kind as classes."""

from collections import Counter
from typing import Any

from gpuload.clipset import ClipSet

ONLY_HEAD = "label"
"""Stands for the name of the head, if labels are not mappings."""


def by_head(value: Any) -> dict[str, Any]:
    """Give a clip's label, a batch's labels or a model's logits one shape."""
    return value if isinstance(value, dict) else {ONLY_HEAD: value}


def class_names(clips: ClipSet) -> dict[str, dict[int, str]]:
    """For each head, even one that has no classes."""
    if not isinstance(label := clips[0].label, dict):
        return {ONLY_HEAD: clips.classes}
    classes = clips.classes
    return {head: classes.get(head, {}) for head in label}


def class_ids(value: Any) -> list[int] | None:
    """The classes in one head of a clip's label, or ``None`` if it is not an id or multi-hot."""
    if isinstance(value, int):
        return [int(value)] if value >= 0 else []
    if isinstance(value, list | tuple) and set(value) <= {0, 1} and float in map(type, value):
        return [number for number, present in enumerate(value) if present]
    return None


def class_counts(clips: ClipSet) -> dict[str, Counter[int]]:
    """The clips in each class, for each head whose labels are all classes."""
    counts = {}
    for head in by_head(clips[0].label):
        each = [class_ids(by_head(clip.label)[head]) for clip in clips]
        if None not in each:
            counts[head] = Counter(number for ids in each for number in ids or ())
    return counts


def in_words(label: Any, names: dict[str, dict[int, str]]) -> str:
    """As in "verb: open (3), noun: door (8)"."""
    words = {head: _words(value, names[head]) for head, value in by_head(label).items()}
    if not isinstance(label, dict):
        return words[ONLY_HEAD]
    return ", ".join(f"{head}: {text}" for head, text in words.items())


def _words(value: Any, names: dict[int, str]) -> str:
    if value is None:
        return "no label"
    if (ids := class_ids(value)) is None:
        numbers = value if isinstance(value, list | tuple) else [value]
        return " ".join(f"{number:g}" for number in numbers)
    words = (f"class {n}" if names.get(n, str(n)) == str(n) else f"{names[n]} ({n})" for n in ids)
    return " + ".join(words) or "no class"
