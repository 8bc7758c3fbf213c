"""Choosing and changing the clips of a set, so that its classes stay true."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpuload._common.checks import from_array
from gpuload._common.quoting import brief
from gpuload.clips.clip import Clip
from gpuload.clips.errors import name_of
from gpuload.labels.classes import Classes, Names, count, of_labels, ordered
from gpuload.labels.heads import Head, by_head, describe_heads, head_name
from gpuload.labels.values import class_ids, holds_floats


def is_one_position(item: Any) -> bool:
    """A tensor of one number is one position, whatever its shape, as it is for a list.

    So other tensors of numbers are refused: they would give a set, but not if one was left.
    """
    if not isinstance(item, Tensor):
        return hasattr(item, "__index__") and not getattr(item, "ndim", 0)
    if item.numel() != 1 and item.dtype != torch.bool:
        raise TypeError("For a ClipSet of a tensor's positions, give it tensor.tolist().")
    return item.dtype != torch.bool


def positions_of(item: Any, length: int) -> list[int]:
    """Return the positions that a list of numbers or a mask chooses, of any library's."""
    numbers = np.asarray(from_array(item))
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "biu"):
        raise TypeError(
            "A ClipSet takes a position, a slice, a list of positions or a list of one bool for "
            f"each clip, got {brief(item)}."
        )
    if numbers.dtype.kind == "b":
        if len(numbers) != length:
            raise IndexError(f"A mask needs {length:,} values, one a clip, got {len(numbers):,}.")
        numbers = np.flatnonzero(numbers)
    elif len(outside := numbers[(numbers >= length) | (numbers < -length)]):
        raise IndexError(f"There is no clip {outside[0]} in a set of {length:,}.")
    positions: list[int] = numbers.tolist()
    return positions


def mapped(clips: Sequence[Clip], function: Callable[[Clip], Clip]) -> list[Clip]:
    changed = []
    for position, clip in enumerate(clips):
        if not isinstance(new := function(clip), Clip):
            raise TypeError(
                f"map() needs a function that returns a Clip, and got {brief(new)} for clip "
                f"{position}, {name_of(clip)}. Use dataclasses.replace(clip, ...) to change one, "
                "and filter() to leave some out."
            )
        changed.append(new)
    return changed


def classes_of(clips: Sequence[Clip]) -> Classes:
    """Return the classes of a set that was given none."""
    return of_labels([label for _, label in _labelled(clips)])


def fitted(clips: Sequence[Clip], given: Classes) -> Classes:
    """Return the classes of a set that was given these. Raise if a label lies outside them."""
    if not (labelled := _labelled(clips)):
        return given
    heads, named = by_head(labelled[0][1]), by_head(given)
    if not named.keys() <= heads.keys():
        raise ValueError(
            f"classes= has {describe_heads(named)}, but the clips have {describe_heads(heads)}."
        )
    for position, label in labelled:
        for head, names in named.items():
            if names and (fault := _fault(label if head is None else label[head], names)):
                raise ValueError(
                    f"The {head_name(head)} of clip {position}, {name_of(clips[position])}, "
                    f"{fault}. Correct the label or the classes."
                )
    return given if len(named) == len(heads) else ordered(by_head(classes_of(clips)) | named)


def inherited(old: Sequence[Clip], classes: Classes, new: Sequence[Clip]) -> Classes:
    """Give each head the classes of the old head that had the same ids in every clip."""
    before, after = _columns(old), _columns(new)
    if not after:
        return classes
    known, heads, lost = by_head(classes), by_head(classes_of(new)), []
    for head, ids in after.items():
        same = [other for other in before if other in known and _kept(before[other], ids)]
        found = [known[other] for other in ([head] if head in same else same)]
        if found and all(names == found[0] for names in found) and _suits(new, head, found[0]):
            heads[head] = found[0]
        elif not isinstance(ids[0], float):
            lost.append(head_name(head))
    if lost and classes != classes_of(old):
        warnings.warn(
            f"map() cannot tell which classes the new {' and '.join(lost)} stands for, so the set "
            "has only the ids that its clips use, with no names. Give map() classes= to say.",
            stacklevel=3,
        )
    return ordered(heads)


def _labelled(clips: Sequence[Clip]) -> list[tuple[int, Any]]:
    """Return every label, after its clip's position. Segments that clips share count once."""
    if not clips or not clips[0].segments:
        return [(n, clip.label) for n, clip in enumerate(clips) if clip.label is not None]
    carried = {clip.segments: n for n, clip in enumerate(clips) if clip.segments}
    return [
        (position, label)
        for segments, position in carried.items()
        for label in [*(own.label for own in segments), segments.background_label()]
    ]


def _columns(clips: Sequence[Clip]) -> dict[Head, list[Any]]:
    """Return each head's values, in a form that is the same for an id and its multi-hot label."""

    def plain(value: Any) -> Any:
        if (ids := class_ids(value)) is not None:
            return ids
        return tuple(value) if isinstance(value, list) else value

    labels = [label for _, label in _labelled(clips)]
    heads = by_head(labels[0]) if labels else {}
    return {h: [plain(label if h is None else label[h]) for label in labels] for h in heads}


def _kept(old: list[Any], new: list[Any]) -> bool:
    """A clip may have lost its class, as with a label of -100, but none has another."""
    return len(old) == len(new) and all(b in (a, []) for a, b in zip(old, new, strict=True))


def _suits(clips: Sequence[Clip], head: Head, names: Names) -> bool:
    """The ids are the old ones, but they may now be in a multi-hot label of any width."""
    return not names or not _fault(by_head(_labelled(clips[:1])[0][1])[head], names)


def _fault(value: Any, names: Names) -> str | None:
    if isinstance(value, float):
        return f"is the float {value:g}, and no class id"
    if holds_floats(value) and len(value) != count(names):
        return f"has {len(value):,} values, but there are {count(names):,} classes"
    ids = class_ids(value)
    if ids is None:
        ids = [] if holds_floats(value) else value
    outside = [number for number in ids if number >= 0 and number not in names]
    return f"has the id {outside[0]}, which is not in classes=" if outside else None
