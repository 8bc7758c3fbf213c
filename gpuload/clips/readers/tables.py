"""Rows under named columns, from delimited text or from JSON records."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, islice
from typing import Any, NamedTuple, TypeVar

from gpuload._common.quoting import brief
from gpuload._common.wording import examples
from gpuload.clips.packed_meta import PackedMeta, packed
from gpuload.clips.readers import delimited
from gpuload.clips.readers.delimited import Lines, column_key, names_media
from gpuload.clips.readers.places import Locator, Place
from gpuload.sources.locations import Location

T = TypeVar("T")
Cells = dict[str, Any]

_ROWS_A_BLOCK = 1024


class Columns(NamedTuple):
    """Some columns of a table, whole, and what else each row holds."""

    places: list[Place]
    cells: dict[str, list[Any]]
    metas: list[PackedMeta | None]


@dataclass(frozen=True, slots=True)
class Table:
    path: Location
    columns: list[str]
    """Their names, as :func:`column_key` gives them."""
    rows: Callable[[Locator], Iterator[tuple[Place, Cells]]]
    """Yields each row with its place, and keeps the locator at that place."""
    header_line: int | None = None
    delimiter: str | None = None
    lists: Callable[[Locator], Iterator[tuple[int, list[str]]]] | None = None
    """Text also gives its rows as lists, which is faster. They have a cell for each of ``keys``."""
    keys: Sequence[str] = ()

    def map(self, function: Callable[[Place, Cells], T]) -> list[T]:
        """Call ``function`` on each row, whose cells it may keep. Errors gain the row's place."""
        with Locator(self.path) as locator:
            return [function(place, cells) for place, cells in self.rows(locator)]

    def split(
        self, names: Collection[str], numbers: Collection[str], not_meta: Collection[str]
    ) -> Columns:
        """Return the columns of ``names`` and ``numbers``. No dict is kept for any row."""
        found = Columns([], {name: [] for name in (*names, *numbers)}, [])
        with Locator(self.path) as locator:
            if self.lists:
                _split_lists(self.lists(locator), self.keys, numbers, not_meta, found)
                return found
            shared: dict[tuple[str, ...], tuple[str, ...]] = {}
            for place, cells in self.rows(locator):
                found.places.append(place)
                for name, column in found.cells.items():
                    column.append(cells.get(name))
                meta = {name: value for name, value in cells.items() if name not in not_meta}
                found.metas.append(packed(meta, shared) if meta else None)
        return found

    def require(self, *names: str) -> None:
        if absent := [name for name in names if name not in self.columns]:
            raise self.error("has no column {names}.", names=examples(absent))

    def error(self, template: str, /, **facts: object) -> ValueError:
        """Return an error about the header, which ends with a list of the columns."""
        listed = f" Its columns are {examples(self.columns, 20)}." if self.columns else ""
        locator = Locator(self.path, self.header_line)
        return locator.error(template + "{listed}", listed=listed, **facts)


def from_json(path: Location, records: list[tuple[Place, Any]]) -> Table:
    """Read a list of objects, or one object in which only one value is such a list."""
    if len(records) == 1 and isinstance(only := records[0][1], dict):
        lists = [k for k, v in only.items() if isinstance(v, list) and v and type(v[0]) is dict]
        if len(lists) == 1 and not any(map(names_media, only.values())):
            records = [(f"{lists[0]} entry {n}", v) for n, v in enumerate(only[lists[0]], 1)]
    keys = (key for _, record in records if isinstance(record, dict) for key in record)
    columns = list(dict.fromkeys(map(column_key, keys)))

    def rows(locator: Locator) -> Iterator[tuple[Place, Cells]]:
        for place, record in records:
            locator.place = place
            if not isinstance(record, dict):
                raise ValueError(f"must be an object with named fields, got {brief(record):.60}.")
            cells = {column_key(k): v.strip() if type(v) is str else v for k, v in record.items()}
            if len(cells) < len(record):
                _require_distinct([column_key(key) for key in record])
            yield place, cells

    return Table(path, columns, rows)


def from_text(path: Location, lines: Lines, is_known: Callable[[str], bool]) -> Table:
    """Read delimited text. What stands above its header is a title, and is passed over."""
    lines = delimited.without_quotes_around_rows(lines, is_known)
    if not (header := delimited.find_header(lines(), is_known)):
        return Table(path, [], lambda locator: iter(()))
    keys = [column_key(name) for name in header.names]
    while not keys[-1]:
        keys.pop()

    def lists(locator: Locator) -> Iterator[tuple[int, list[str]]]:
        locator.place = header.line
        _require_distinct(keys)
        return delimited.rows_below(header, len(keys), lines(), locator)

    def rows(locator: Locator) -> Iterator[tuple[Place, Cells]]:
        for line, row in lists(locator):
            cells = dict(zip(keys, row, strict=False))
            cells.pop("", None)  # This is a column with no name, such as pandas' row numbers.
            yield line, cells

    columns = [key for key in keys if key]
    return Table(path, columns, rows, header.line, header.delimiter, lists, keys)


def _split_lists(
    rows: Iterator[tuple[int, list[str]]],
    keys: Sequence[str],
    numbers: Collection[str],
    not_meta: Collection[str],
    found: Columns,
) -> None:
    """Rows are turned into columns a block at a time, which leaves the loops to C."""
    is_meta = [bool(key) and key not in not_meta for key in keys]
    names = tuple(compress(keys, is_meta))
    alike: dict[str, str] = {}  # Paths and labels repeat, and equal ones become one object.
    while block := list(islice(rows, _ROWS_A_BLOCK)):
        places, own = zip(*block, strict=True)
        columns = list(zip(*own, strict=False))
        found.places.extend(places)
        for name, column in found.cells.items():
            cells = columns[keys.index(name)]
            column.extend(cells if name in numbers else map(alike.setdefault, cells, cells))
        spare = zip(*compress(columns, is_meta), strict=True)
        found.metas.extend(map(partial(PackedMeta, names), spare) if names else [None] * len(own))


def _require_distinct(keys: list[str]) -> None:
    for key, times in Counter(filter(None, keys)).items():
        if times > 1:
            raise ValueError(f"has {times} columns named {key}. Rename all but one.")
