"""Checking that a source's labels mean what a checkpoint's classes do."""

import warnings

from gpuload._common.quoting import brief
from gpuload.clipset import ClipSet
from gpuload.labels.classes import Names, plain_name
from gpuload.labels.heads import by_head, describe_heads
from gpuload.labels.values import class_ids, kind_of
from gpuload.predict.heads import ClassHead


def require_scorable(clips: ClipSet, heads: list[ClassHead]) -> None:
    """Raise unless the labels have the checkpoint's heads, kinds and ranges."""
    ours, theirs = by_head(clips[0].label).keys(), {head.key for head in heads}
    if ours != theirs:
        raise ValueError(
            f"The clips have {describe_heads(ours)}, but the checkpoint has "
            f"{describe_heads(theirs)}."
        )
    for head in heads:
        for clip in clips:
            value = by_head(clip.label)[head.key]
            if head.is_multi_label:
                fits = not isinstance(value, int) and class_ids(value) is not None
                if fits and len(value) == head.size:
                    continue
                wanted = f"{head.size:,} floats that are each 0 or 1"
            elif isinstance(value, int) and value < head.size:
                continue
            else:
                wanted = f"one class from 0 to {head.size - 1:,}"
            found = value if isinstance(value, int) else kind_of(value)
            raise ValueError(
                f"The clip in {clip.path} has a {head.title} of {found}, but the checkpoint "
                f"predicts {wanted}."
            )


def compare_names(clips: ClipSet, as_written: ClipSet, heads: list[ClassHead]) -> None:
    """Raise if the source's own names belie its ids, and warn if nothing vouches for them.

    ``clips`` were read with the checkpoint's classes, and ``as_written`` with none. Given classes,
    a reader takes bare ids on trust, and passes over the words beside them in EPIC's tables.
    """
    for head in heads:
        own_names, ids = by_head(as_written.classes).get(head.key, {}), _ids_by_name(head.names)
        own_ids = _ids_by_name(own_names)
        if (own_ids or ids) and not own_ids.keys() & ids.keys():
            warnings.warn(
                f"No {head.title} has a name that the checkpoint knows, so the source's ids are "
                "taken to be the checkpoint's. If they are not, the scores are wrong.",
                stacklevel=2,
            )
        if head.is_multi_label:
            continue
        for written, clip in zip(as_written, clips, strict=True):
            for own, taken in zip(head.truth(written.label), head.truth(clip.label), strict=False):
                name = plain_name(own_names.get(own, ""))
                if name in own_ids and taken not in ids.get(name, [taken]):
                    raise ValueError(
                        f"The {head.title} class {brief(name)} is {taken} in the source and "
                        f"{ids[name][0]} in the checkpoint, so they are numbered differently."
                    )


def _ids_by_name(names: Names) -> dict[str, list[int]]:
    """A class that is named by its own number has no name."""
    ids: dict[str, list[int]] = {}
    for number, name in names.items():
        if name != str(number):
            ids.setdefault(plain_name(name), []).append(number)
    return ids
