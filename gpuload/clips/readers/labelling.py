"""The labels of a file's rows, and its classes."""

from collections.abc import Sequence
from typing import Any

from gpuload.clips.readers.label_column import LabelColumn
from gpuload.clips.readers.rows import Annotations, At, Row, locate
from gpuload.clips.readers.values import is_blank
from gpuload.labels.classes import Classes, count, merged, ordered
from gpuload.labels.heads import Head, by_head, describe_heads


def label_rows(
    annotations: Annotations, rows: Sequence[Row], given: Classes, at: At, notes: list[str]
) -> tuple[list[Any], Classes]:
    """Label ``rows``. Ids come from all the rows of the file, so that its subsets agree."""
    try:
        known = merged(given, annotations.classes)
    except ValueError as error:
        raise ValueError(
            f"classes= and the file disagree: {error}. A file's own ids are never renumbered."
        ) from None
    if annotations.verbatim:
        _require_same_counts(given, annotations.classes, rows)
        return [row.label for row in rows], known
    every = rows if given else [row for row in annotations.rows if not row.fault]
    heads = _heads(every, at)
    if not heads:
        return [None] * len(rows), given or known
    if given and by_head(given).keys() != set(heads):
        theirs, ours = describe_heads(by_head(given)), describe_heads(heads)
        raise ValueError(f"classes= has {theirs}, but the file has {ours}.")
    columns, classes, places = {}, {}, [row.place for row in every]
    for head in heads:
        column = LabelColumn(*(by_head(c).get(head, {}) for c in (given, known, annotations.hints)))
        column.learn(cells := _cells(every, head), places, at)
        columns[head] = column.labels(cells if len(rows) == len(every) else _cells(rows, head))
        classes[head] = column.names
        notes += column.notes
    at.place = None
    if not (first := _first_labelled(rows)):
        return [None] * len(rows), ordered(classes)
    for head, labels in columns.items():
        if None in labels:
            at.place = rows[labels.index(None)].place
            raise ValueError(
                f"has no {head or 'label'}, but {locate(first.place)} has a label. "
                "Label every row, or none."
            )
    if None in columns:
        return columns[None], ordered(classes)
    labels = [{} for _ in rows]
    for head, values in columns.items():
        for label, value in zip(labels, values, strict=True):
            label[head] = value
    return labels, ordered(classes)


def _first_labelled(rows: Sequence[Row]) -> Row | None:
    for row in rows:
        if not all(map(is_blank, row.label.values() if type(row.label) is dict else [row.label])):
            return row
    return None


def _cells(rows: Sequence[Row], head: Head) -> list[Any]:
    return [row.label.get(head) if type(row.label) is dict else row.label for row in rows]


def _heads(rows: Sequence[Row], at: At) -> list[Head]:
    if not (first := _first_labelled(rows)):
        return []
    heads: Any = first.label.keys() if type(first.label) is dict else {None}
    for row in rows:
        own: Any = row.label.keys() if type(row.label) is dict else {None}
        if own != heads and not is_blank(row.label):
            at.place = row.place
            theirs = f"{locate(first.place)} has {describe_heads(heads)}"
            raise ValueError(f"has {describe_heads(own)}, but {theirs}.")
    return list(heads)


def _require_same_counts(given: Classes, own: Classes, rows: Sequence[Row]) -> None:
    """Finished labels cannot have more classes than those given, nor multi-hot ones fewer."""
    for head, names in by_head(given).items():
        ours, theirs = count(by_head(own).get(head, {})), count(names)
        is_vector = any(isinstance(cell, list | tuple) for cell in _cells(rows[:1], head))
        if ours > theirs or (is_vector and 0 < ours < theirs):
            raise ValueError(f"has {ours} classes, but classes= has {theirs}.")
