"""From one column of labels, as written, to ids, numbers or multi-hot vectors."""

import ast
import difflib
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from gpuload._common.messages import Message
from gpuload._common.quoting import brief
from gpuload._common.wording import examples
from gpuload.clips.readers.doubts import doubts
from gpuload.clips.readers.places import Locator, Place, describe_place
from gpuload.clips.readers.values import decimal_mark, is_blank, refuse_grouped, to_number
from gpuload.labels.classes import Names, count, plain_name

_LIST = re.compile(r"\[[^\[\]\\]{0,100000}\]")
_LIST_ITEM = re.compile(r"""(u?'[^']*'|"[^"]*"|[^\s,\[\]'"]+)\s*,?""")
_SEVERAL_NUMBERS = re.compile(r"\d+([ ,;|]+\d+)+")
_MOST_HOT_CLASSES = 100_000
_MOST_HOT_VALUES = 1 << 28

Item = int | float | str


class LabelColumn:
    """The labels of one head. Cells that are alike share a key, and are worked out once.

    Args:
        given: The user's classes, which the result may not outgrow.
        known: Those, with the ones that the dataset fixes.
        spare: Names for ids that have none.
    """

    def __init__(self, locator: Locator, given: Names, known: Names, spare: Names) -> None:
        self.names = dict(given or known)
        self.notes: list[str] = []
        """What to warn of."""
        self._locator, self._known, self._spare = locator, known, spare
        self._id_limit = count(self.names)
        self._source = Message("{classes=}") if given else "the dataset's class file"
        self._ids = {plain_name(name): n for n, name in known.items()}
        self._parsed: dict[Hashable, tuple[Place, list[Item]]] = {}
        """For each key, the place where it first appears, and the names or numbers in it."""
        self._labels: dict[Hashable, Any] = {}

    def labels(self, cells: Sequence[Any]) -> list[Any]:
        """Return the label of each cell that was learnt, or ``None`` if it is blank."""
        return list(map(self._labels.get, _keys(cells)))

    def learn(self, cells: Sequence[Any], places: Sequence[Place]) -> None:
        """Work out the labels. What one cell means depends on all the others."""
        has_lists = False
        first_of_type: dict[type, tuple[Place, Item]] = {}
        for key, cell, place in zip(_keys(cells), cells, places, strict=True):
            if key not in self._parsed and not is_blank(cell):
                self._locator.place = place
                value = self._as_list(cell)
                has_lists = has_lists or isinstance(value, list)
                items = [self._item(x) for x in (value if isinstance(value, list) else [value])]
                self._parsed[key] = place, items
                for item in items:
                    first_of_type.setdefault(type(item), (place, item))
        types = first_of_type.keys()
        if float in types and (int in types or self._known) and not decimal_mark(self._parsed):
            for key, items in self._each():
                if float in map(type, items):
                    refuse_grouped(key)
        if str in types and not self._known:
            self._number_names(first_of_type)
        are_floats = float in types and str not in types and (has_lists or not self._known)
        convert = float if are_floats else self._id
        for key, items in self._each():
            self._labels[key] = tuple(map(convert, items)) if has_lists else convert(items[0])
        if has_lists and are_floats:
            self._require_one_length()
        elif has_lists:
            self._make_multi_hot()
        elif are_floats and all(label.is_integer() for label in self._labels.values()):
            template = (
                "labels such as {label} are read as floats, although all are whole. "
                "If they are class ids, write them with no point, or give {classes=}."
            )
            self.notes.append(Message(template, label=first_of_type[float][1]))

    def _each(self) -> Iterator[tuple[Hashable, list[Item]]]:
        """Yield each key with its items, and keep the locator at the key's place."""
        for key, (place, items) in self._parsed.items():
            self._locator.place = place
            yield key, items

    def _as_list(self, cell: Any) -> Any:
        """A CSV cell holds a list as Python or JSON prints it, or as NumPy does: with no commas."""
        if isinstance(cell, str) and cell not in self._ids and _LIST.fullmatch(cell):
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return ast.literal_eval(_LIST_ITEM.sub(r"\1,", cell))
        return cell

    def _item(self, item: Any) -> Item:
        if isinstance(item, str) and (name := plain_name(item)):
            if name in self._ids and name != str(self._ids[name]):  # A class may be named "7".
                return name
            if _SEVERAL_NUMBERS.fullmatch(name):
                raise ValueError(
                    f"the label {brief(name)} could be one number or several. Write a list as in "
                    "[1, 2], and a number as in 1.2 or 1200."
                )
            number = to_number(name)
            return name if number is None else number
        number = to_number(int(item) if isinstance(item, bool) else item)
        if number is None:
            raise ValueError(
                f"a label must be a name, a number or a list of those, got {brief(item)}."
            )
        return number

    def _number_names(self, first_of_type: dict[type, tuple[Place, Item]]) -> None:
        if len(first_of_type) > 1:  # One slip among ids must not renumber them all.
            self._locator.place, name = first_of_type[str]
            place, number = first_of_type.get(int) or first_of_type[float]
            template = (
                "the label {name!r} is a name, but {other} has the number {number}. "
                "Correct one, or list every name in {classes=}."
            )
            other = describe_place(place)
            raise ValueError(Message(template, name=name, other=other, number=number))
        names = {str(item) for _, items in self._each() for item in items}
        self.names = dict(enumerate(sorted(names)))
        self._ids = {name: n for n, name in self.names.items()}
        self.notes += islice(doubts(self._ids), 1)

    def _id(self, item: Any) -> int:
        if isinstance(item, str):
            if item not in self._ids:
                close = difflib.get_close_matches(item, self._ids, 1)
                hint = (
                    f"Did you mean {brief(close[0])}?"
                    if close
                    else f"It has {examples(self._ids)}."
                )
                template = "unknown class {item!r}, which is not in {source}. {hint}"
                raise ValueError(Message(template, item=item, source=self._source, hint=hint))
            item = self._ids[item]
        class_id = int(item)
        if item != class_id or 0 < self._id_limit <= class_id:
            template = "unknown class {item}: the ids in {source} go up to {last}."
            last = count(self.names) - 1
            raise ValueError(Message(template, item=item, source=self._source, last=last))
        if class_id >= 0 and class_id not in self.names:
            name = self._known.get(class_id) or self._spare.get(class_id)
            self.names[class_id] = name or str(class_id)
        return class_id

    def _require_one_length(self) -> None:
        first_place, first_items = next(iter(self._parsed.values()))
        for _, items in self._each():
            if len(items) != len(first_items):
                raise ValueError(
                    f"its label has {len(items)} numbers, but that of {describe_place(first_place)}"
                    f" has {len(first_items)}. Lists of floats must be of one length."
                )

    def _make_multi_hot(self) -> None:
        width = count(self.names)
        # [0, 1, 0] may be a finished vector, and as a set of ids it would be silently wrong.
        are_flags = all(len(items) > 1 and set(items) <= {0, 1} for _, items in self._each())
        for key, items in self._each():
            ids = self._labels[key]
            if are_flags or not width or min(ids, default=0) < 0:
                raise ValueError(
                    f"the label {items} must list class names, or ids from 0 on. "
                    "Write a vector that is to stay as it is with floats, as in [0.0, 1.0]."
                )
            if width > _MOST_HOT_CLASSES or width * len(self._parsed) > _MOST_HOT_VALUES:
                self._locator.place = None
                raise ValueError(
                    f"multi-hot labels over {width:,} classes would take too much memory. "
                    f"Check the largest id, {width - 1}."
                )
            hot = [0.0] * width
            for n in ids:
                hot[n] = 1.0
            self._labels[key] = tuple(hot)
        self.names = {n: self.names.get(n, str(n)) for n in range(width)}


def _keys(cells: Sequence[Any]) -> list[Hashable]:
    """A cell cannot always be its own key, as 1 and 1.0 must differ, and lists have no hash."""
    return [cell if type(cell) in (str, int) else (repr(cell),) for cell in cells]
