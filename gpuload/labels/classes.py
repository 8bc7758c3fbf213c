"""Class ids and their names: ``{id: name}``, or one such mapping for each head."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gpuload._common.checks import from_array, is_integer, require
from gpuload._common.quoting import brief
from gpuload.labels.heads import Head, by_head, describe_heads, from_heads
from gpuload.labels.values import class_ids

Names = dict[int, str]
Classes = dict[Any, Any]
GivenClasses = Mapping[Any, Any] | Sequence[str]

_EXPECTED = "another ClipSet's .classes, a mapping of ids to names, or a list of names"


def ordered(heads: dict[Head, Names]) -> Classes:
    """Return the classes of these heads, with each head's ids in rising order."""
    return from_heads({head: dict(sorted(names.items())) for head, names in heads.items()}) or {}


def plain_name(name: str) -> str:
    """Remove the differences that nobody can see: kinds of space, and how an accent is coded."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def count(names: Names) -> int:
    return max(names, default=-1) + 1


def unnamed(labels: Iterable[Any]) -> Names:
    """Name each id among ``labels`` by its own number."""
    ids = {int(label) for label in labels if isinstance(label, int) and label >= 0}
    return {label: str(label) for label in sorted(ids)}


def of_labels(labels: Sequence[Any]) -> Classes:
    """Return the classes that these labels use, for a set that was given none."""
    if labels and isinstance(labels[0], dict):
        return {head: unnamed(label[head] for label in labels) for head in labels[0]}
    return unnamed(labels)


def class_counts(labels: Sequence[Any]) -> dict[Head, Counter[int]]:
    """Count the labels in each class, for each head whose values are all classes."""
    rows, counts = [by_head(label) for label in labels], {}
    for head in rows[0]:
        each = [class_ids(row[head]) for row in rows]
        if None not in each:
            counts[head] = Counter(number for ids in each for number in ids or ())
    return counts


def checked(given: GivenClasses | None) -> Classes:
    """Return a plain copy of the ``classes`` option."""
    if given is None:
        return {}
    if isinstance(given, Mapping) and all(
        isinstance(head, str) and isinstance(names, Mapping | list | tuple)
        for head, names in given.items()
    ):
        return ordered({head: _checked_names(names) for head, names in given.items()})
    return ordered({None: _checked_names(given)})


def _checked_names(given: Any) -> Names:
    given = from_array(given)
    require(isinstance(given, Mapping | list | tuple), "classes", given, _EXPECTED)
    pairs = list(given.items() if isinstance(given, Mapping) else enumerate(given))
    for number, name in pairs:
        valid = is_integer(number) and number >= 0 and isinstance(name, str)
        require(valid, "classes", {number: name}, _EXPECTED)
    return {int(number): str(name) for number, name in pairs}


def merged(first: Classes, second: Classes) -> Classes:
    """Return the classes of both. Raise if they give an id two names, or a name two ids."""
    ours, theirs = by_head(first), by_head(second)
    if ours and theirs and ours.keys() != theirs.keys():
        raise ValueError(f"one has {describe_heads(ours)} and the other {describe_heads(theirs)}")
    return ordered(
        {h: _merged_names(ours.get(h, {}), theirs.get(h, {}), h) for h in ours or theirs}
    )


def _merged_names(first: Names, second: Names, head: Head) -> Names:
    names, ids = dict(first), {plain_name(name): number for number, name in first.items()}
    what = f"{head} class" if head else "class"
    for number, name in second.items():
        if number in first and plain_name(first[number]) == plain_name(name):
            continue
        if (other := ids.get(plain_name(name))) is not None:
            raise ValueError(
                f"the {what} {brief(name)} is {other} in one and {number} in the other"
            )
        if (known := first.get(number, str(number))) == str(number):  # It had no name.
            names[number] = name
        elif name != str(number):
            raise ValueError(
                f"{what} {number} is {brief(known)} in one and {brief(name)} in the other"
            )
    return names
