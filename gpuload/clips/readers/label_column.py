"""From one column of labels, as written, to ids, numbers or multi-hot vectors."""

import ast
import difflib
import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from gpuload._common.wording import examples
from gpuload.clips.readers.doubts import doubts
from gpuload.clips.readers.rows import At, Place, locate
from gpuload.clips.readers.values import decimal_mark, is_blank, number, refuse_grouped
from gpuload.labels.classes import Names, count, plain_name

_LIST = re.compile(r"\[[^\[\]\\]{0,100000}\]")
_LIST_ITEM = re.compile(r"""(u?'[^']*'|"[^"]*"|[^\s,\[\]'"]+)\s*,?""")
_SEVERAL = re.compile(r"\d+([ ,;|]+\d+)+")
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
        self.notes: list[str] = []
        """What to warn of."""
        self._ids = {plain_name(name): n for n, name in known.items()}
        self._labels: dict[Hashable, Any] = {}

    def labels(self, cells: Sequence[Any]) -> list[Any]:
        """``None`` for a cell that is blank."""
        return list(map(self._labels.get, _keys(cells)))

    def learn(self, cells: Sequence[Any], places: Sequence[Place], at: At) -> None:
        firsts = dict(zip(reversed(_keys(cells)), reversed(range(len(cells))), strict=True))
        values: dict[Hashable, tuple[Place, list[Item]]] = {}
        has_lists = False
        for key, row in sorted(firsts.items(), key=lambda first: first[1]):
            if not is_blank(cells[row]):
                at.place = places[row]
                cell = self._as_list(cells[row])
                has_lists |= (is_list := isinstance(cell, list))
                values[key] = at.place, [self._item(x) for x in (cell if is_list else [cell])]
        kinds = {type(x): (place, x) for place, items in reversed(values.values()) for x in items}
        if float in kinds and (int in kinds or self._known) and not decimal_mark(values):
            for key, (at.place, items) in values.items():
                if float in map(type, items):
                    refuse_grouped(key)
        if str in kinds and not self._known:
            self._number_names(values, kinds, at)
        are_floats = float in kinds and str not in kinds and (has_lists or not self._known)
        for key, (at.place, items) in values.items():
            self._labels[key] = tuple(map(float if are_floats else self._id, items))
        if not has_lists:
            self._labels = {key: label for key, (label,) in self._labels.items()}
            if are_floats and all(label.is_integer() for label in self._labels.values()):
                self.notes.append(
                    f"labels such as {kinds[float][1]} are read as floats, although all are whole. "
                    "If they are class ids, write them with no point, or give classes=."
                )
        elif are_floats:
            self._require_one_length(values, at)
        else:
            self._make_multi_hot(values, at)

    def _as_list(self, cell: Any) -> Any:
        """A CSV cell holds a list as Python or JSON prints it, or as NumPy does: with no commas."""
        if isinstance(cell, str) and cell not in self._ids and _LIST.fullmatch(cell):
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return ast.literal_eval(_LIST_ITEM.sub(r"\1,", cell))
        return cell

    def _item(self, item: Any) -> Item:
        if isinstance(item, str) and (name := plain_name(item)):
            if name in self._ids and name != str(self._ids[name]):
                return name
            if _SEVERAL.fullmatch(name):
                raise ValueError(
                    f"the label {name!r} could be one number or several. Write a list as in "
                    "[1, 2], and a number as in 1.2 or 1200."
                )
            return name if (found := number(name)) is None else found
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
        self.notes += islice(doubts(self._ids), 1)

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


def _keys(cells: Sequence[Any]) -> Sequence[Hashable]:
    """1 and 1.0 differ, and lists have no hash."""
    if set(map(type, cells)) <= {str, int}:
        return cells
    return [cell if type(cell) in (str, int) else (repr(cell),) for cell in cells]
