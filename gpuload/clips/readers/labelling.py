"""The labels of a file's annotations, and its classes."""

from collections.abc import Sequence
from typing import Any

from gpuload._common.messages import Message
from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.label_column import LabelColumn
from gpuload.clips.readers.places import Locator, describe_place
from gpuload.clips.readers.values import is_blank
from gpuload.labels.classes import Classes, count, merged, ordered
from gpuload.labels.heads import Head, by_head, describe_heads

_ONE_HEAD = {None}


def make_labels(
    contents: Contents, chosen: Sequence[Annotation], given: Classes, locator: Locator
) -> tuple[list[Any], Classes, list[str]]:
    """Return the labels of the ``chosen`` annotations, the classes, and what to warn of."""
    try:
        known = merged(given, contents.classes)
    except ValueError as error:
        template = "{classes=} and the file disagree: {how}. A file's own ids are never renumbered."
        raise ValueError(Message(template, how=error)) from None
    if contents.verbatim:
        _require_same_counts(given, contents.classes, chosen)
        return [each.label for each in chosen], known, []
    # Unless ids are given, they come from the whole file, so that its subsets agree.
    every = chosen if given else [each for each in contents.annotations if not each.fault]
    heads = _heads(every, locator)
    if not heads:
        return [None] * len(chosen), given or known, []
    if given and by_head(given).keys() != set(heads):
        theirs, ours = describe_heads(by_head(given)), describe_heads(heads)
        template = "{classes=} has {theirs}, but the file has {ours}."
        raise ValueError(Message(template, theirs=theirs, ours=ours))
    places = [each.place for each in every]
    columns, classes, notes = {}, {}, []
    for head in heads:
        names = [by_head(source).get(head, {}) for source in (given, known, contents.spare_names)]
        column = LabelColumn(locator, *names)
        cells = _cells(every, head)
        column.learn(cells, places)
        columns[head] = column.labels(cells if len(chosen) == len(every) else _cells(chosen, head))
        classes[head] = column.names
        notes += column.notes
    locator.place = None
    return _joined(columns, chosen, locator), ordered(classes), notes


def _joined(
    columns: dict[Head, list[Any]], annotations: Sequence[Annotation], locator: Locator
) -> list[Any]:
    """Make one label for each annotation out of its values in all the heads."""
    if not (first := _first_labelled(annotations)):
        return [None] * len(annotations)
    for head, values in columns.items():
        if None in values:
            locator.place = annotations[values.index(None)].place
            raise ValueError(
                f"has no {head or 'label'}, but {describe_place(first.place)} has a label. "
                "Label every row, or none."
            )
    if None in columns:
        return columns[None]
    labels: list[dict[Head, Any]] = [{} for _ in annotations]
    for head, values in columns.items():
        for label, value in zip(labels, values, strict=True):
            label[head] = value
    return labels


def _first_labelled(annotations: Sequence[Annotation]) -> Annotation | None:
    some = (a for a in annotations if a.label is not None)
    labelled = (a for a in some if not all(map(is_blank, by_head(a.label).values())))
    return next(labelled, None)


def _cells(annotations: Sequence[Annotation], head: Head) -> list[Any]:
    return [a.label.get(head) if type(a.label) is dict else a.label for a in annotations]


def _heads(annotations: Sequence[Annotation], locator: Locator) -> list[Head]:
    """Return the heads of the labels, which must be the same in all that are not blank."""
    if not (first := _first_labelled(annotations)):
        return []
    heads = by_head(first.label).keys()
    for each in annotations:
        own: Any = each.label.keys() if type(each.label) is dict else _ONE_HEAD
        if own != heads and not is_blank(each.label):
            locator.place = each.place
            theirs = f"{describe_place(first.place)} has {describe_heads(heads)}"
            raise ValueError(f"has {describe_heads(own)}, but {theirs}.")
    return list(heads)


def _require_same_counts(given: Classes, own: Classes, annotations: Sequence[Annotation]) -> None:
    """Finished labels cannot have more classes than those given, nor multi-hot ones fewer."""
    for head, names in by_head(given).items():
        ours, theirs = count(by_head(own).get(head, {})), count(names)
        some = [a._replace(label=a.segments[0].label) if a.segments else a for a in annotations[:1]]
        is_vector = any(isinstance(cell, list | tuple) for cell in _cells(some, head))
        if ours > theirs or (is_vector and 0 < ours < theirs):
            template = "has {ours} classes, but {classes=} has {theirs}."
            raise ValueError(Message(template, ours=ours, theirs=theirs))
