"""From one column of labels, as written, to ids, numbers or multi-hot vectors."""

import ast
import difflib
import re
import unicodedata
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

from gpuload.clips.classes import Names, count
from gpuload.clips.readers.rows import At, Place, locate
from gpuload.clips.readers.values import number
from gpuload.clips.wording import examples

_LIST = re.compile(r"\[[^\[\]\\]{0,100000}\]")
_MOST_HOT_CLASSES = 100_000
_MOST_HOT_VALUES = 1 << 28

Item = int | float | str


class LabelColumn:
    """Each different value is worked out once.

    Args:
        given: The user's classes, which the result may not outgrow.
        known: Those, with the ones that the dataset fixes.
        hints: Names for ids that have none.
    """

    def __init__(self, given: Names, known: Names, hints: Names) -> None:
        self.names = dict(given or known)
        self._known, self._hints = known, hints
        self._limit = count(self.names) or None
        self._source = "classes=" if given else "the dataset's class file"
        self._ids = {_composed(name): n for n, name in known.items()}
        self._labels: dict[Hashable, Any] = {}

    def labels(self, cells: Sequence[Any]) -> list[Any]:
        return [self._labels[_key(cell)] for cell in cells]

    def learn(self, cells: Sequence[tuple[Place, Any]], at: At) -> None:
        values: dict[Hashable, tuple[Place, list[Item]]] = {}
        has_lists = False
        for place, cell in cells:
            if (key := _key(cell)) not in values:
                at.place = place
                cell = self._as_list(cell)
                has_lists |= (is_list := isinstance(cell, list))
                values[key] = place, [self._item(item) for item in (cell if is_list else [cell])]
        kinds = {type(x): (place, x) for place, items in reversed(values.values()) for x in items}
        if str in kinds and not self._known:
            self._number_names(values, kinds, at)
        are_floats = float in kinds and str not in kinds and (has_lists or not self._known)
        for key, (at.place, items) in values.items():
            self._labels[key] = tuple(map(float if are_floats else self._id, items))
        if not has_lists:
            self._labels = {key: label for key, (label,) in self._labels.items()}
        elif are_floats:
            self._require_one_length(values, at)
        else:
            self._make_multi_hot(values, at)

    def _as_list(self, cell: Any) -> Any:
        """A CSV cell holds a list as Python or JSON prints it."""
        if isinstance(cell, str) and cell not in self._ids and _LIST.fullmatch(cell):
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return ast.literal_eval(cell)
        return cell

    def _item(self, item: Any) -> Item:
        if isinstance(item, str) and (name := _composed(item.strip())):
            found = None if name in self._ids and name != str(self._ids[name]) else number(name)
            return name if found is None else found
        if (found := number(int(item) if isinstance(item, bool) else item)) is None:
            raise ValueError(f"a label must be a name, a number or a list of those, got {item!r}.")
        return found

    def _number_names(
        self,
        values: dict[Hashable, tuple[Place, list[Item]]],
        kinds: dict[type, tuple[Place, Item]],
        at: At,
    ) -> None:
        if len(kinds) > 1:  # One slip among ids must not renumber them all.
            (at.place, name), (place, found) = kinds[str], kinds.get(int) or kinds[float]
            raise ValueError(
                f"the label {name!r} is a name, but {locate(place)} has the number {found}. "
                "Correct one, or list every name in classes=."
            )
        self.names = dict(enumerate(sorted({str(x) for _, own in values.values() for x in own})))
        self._ids = {name: n for n, name in self.names.items()}

    def _id(self, item: Any) -> int:
        if isinstance(item, str):
            if item not in self._ids:
                close = difflib.get_close_matches(item, self._ids, 1)
                hint = f"Did you mean {close[0]!r}?" if close else f"It has {examples(self._ids)}."
                raise ValueError(f"unknown class {item!r}, which is not in {self._source}. {hint}")
            item = self._ids[item]
        if item != int(item) or (self._limit and item >= self._limit):
            raise ValueError(
                f"unknown class {item}: the ids in {self._source} go up to {count(self.names) - 1}."
            )
        if (n := int(item)) >= 0 and n not in self.names:
            self.names[n] = self._known.get(n) or self._hints.get(n) or str(n)
        return n

    def _require_one_length(self, values: dict[Hashable, tuple[Place, list[Item]]], at: At) -> None:
        first, own = next(iter(values.values()))
        for at.place, items in values.values():
            if len(items) != len(own):
                raise ValueError(
                    f"its label has {len(items)} numbers, but that of {locate(first)} has "
                    f"{len(own)}. Lists of floats must be of one length."
                )

    def _make_multi_hot(self, values: dict[Hashable, tuple[Place, list[Item]]], at: At) -> None:
        width = count(self.names)
        # [0, 1, 0] may be a finished vector, and as a set of ids it would be silently wrong.
        are_flags = all(len(own) > 1 and set(own) <= {0, 1} for _, own in values.values())
        for key, (at.place, items) in values.items():
            ids = self._labels[key]
            if are_flags or not width or min(ids, default=0) < 0:
                raise ValueError(
                    f"the label {items} must list class names, or ids from 0 on. "
                    "Write a vector that is to stay as it is with floats, as in [0.0, 1.0]."
                )
            if width > _MOST_HOT_CLASSES or width * len(values) > _MOST_HOT_VALUES:
                at.place = None
                raise ValueError(
                    f"multi-hot labels over {width:,} classes would take too much memory. "
                    f"Check the largest id, {width - 1}."
                )
            hot = [0.0] * width
            for n in ids:
                hot[n] = 1.0
            self._labels[key] = tuple(hot)
        self.names = {n: self.names.get(n, str(n)) for n in range(width)}


def _key(cell: Any) -> Hashable:
    """1 and 1.0 differ, and lists have no hash."""
    return cell if type(cell) in (str, int) else (repr(cell),)


def _composed(name: str) -> str:
    """macOS writes an accent as a character of its own."""
    return unicodedata.normalize("NFC", name)
