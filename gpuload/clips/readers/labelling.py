"""The labels of a file's rows, and its classes."""

from collections.abc import Sequence
from typing import Any

from gpuload.clips import classes as class_ids
from gpuload.clips.classes import Classes, Head, by_head, count, describe_heads, from_heads
from gpuload.clips.readers.label_column import LabelColumn
from gpuload.clips.readers.rows import Annotations, At, Row, locate
from gpuload.clips.readers.values import is_blank


def label_rows(
    annotations: Annotations, rows: Sequence[Row], given: Classes, at: At
) -> tuple[list[Any], Classes]:
    """Label ``rows``. Ids come from all the rows of the file, so that its subsets agree."""
    try:
        known = class_ids.merged(given, annotations.classes)
    except ValueError as error:
        raise ValueError(
            f"classes= and the file disagree: {error}. A file's own ids are never renumbered."
        ) from None
    if annotations.verbatim:
        _require_same_counts(given, annotations.classes, rows)
        return [row.label for row in rows], known
    labelled = [row for row in annotations.rows if not (row.fault or _has_none(row.label))]
    if not labelled:
        return [None] * len(rows), given or known
    heads = _heads(labelled, at)
    if given and by_head(given).keys() != set(heads):
        theirs, ours = describe_heads(by_head(given)), describe_heads(heads)
        raise ValueError(f"classes= has {theirs}, but the file has {ours}.")
    first = next((row for row in rows if not _has_none(row.label)), None)
    columns, classes = {}, {}
    for head in heads:
        column = LabelColumn(*(by_head(c).get(head, {}) for c in (given, known, annotations.hints)))
        column.learn([(row.place, v) for row in labelled if not is_blank(v := _of(row, head))], at)
        classes[head] = column.names
        if first:
            cells = [_of(row, head) for row in rows]
            for blank in (row for row, cell in zip(rows, cells, strict=True) if is_blank(cell)):
                at.place = blank.place
                raise ValueError(
                    f"has no {head or 'label'}, but {locate(first.place)} has a label. "
                    "Label every row, or none."
                )
            columns[head] = column.labels(cells)
    at.place = None
    if not first or None in columns:
        return columns.get(None, [None] * len(rows)), from_heads(classes)
    values = zip(*columns.values(), strict=True)
    return [dict(zip(columns, own, strict=True)) for own in values], from_heads(classes)


def _has_none(label: Any) -> bool:
    return all(map(is_blank, label.values())) if type(label) is dict else is_blank(label)


def _of(row: Row, head: Head) -> Any:
    return row.label.get(head) if type(row.label) is dict else row.label


def _heads(rows: Sequence[Row], at: At) -> list[Head]:
    def heads(row: Row) -> Any:
        return row.label.keys() if type(row.label) is dict else {None}

    first = heads(rows[0])
    for odd in (row for row in rows if heads(row) != first):
        at.place = odd.place
        theirs = f"{locate(rows[0].place)} has {describe_heads(first)}"
        raise ValueError(f"has {describe_heads(heads(odd))}, but {theirs}.")
    return list(first)


def _require_same_counts(given: Classes, own: Classes, rows: Sequence[Row]) -> None:
    """Finished labels cannot have more classes than those given, nor multi-hot ones fewer."""
    for head, names in by_head(given).items():
        ours, theirs = count(by_head(own).get(head, {})), count(names)
        is_vector = bool(rows) and isinstance(_of(rows[0], head), list | tuple)
        if ours > theirs or (is_vector and 0 < ours < theirs):
            raise ValueError(f"has {ours} classes, but classes= has {theirs}.")
