"""A row's spare cells, kept small until they are asked for.

As a dict of texts, seven cells take about 750 bytes. Packed, they take about 200.
"""

import marshal
from collections.abc import Sequence
from typing import Any


class PackedMeta:
    """The rows of a table share their ``names``. The values are any that JSON can hold."""

    __slots__ = ("_names", "_values")

    def __init__(self, names: Sequence[str], values: tuple[Any, ...]) -> None:
        self._names, self._values = names, marshal.dumps(values)

    def unpacked(self) -> dict[str, Any]:
        return dict(zip(self._names, marshal.loads(self._values), strict=True))


def packed(meta: dict[str, Any], shared: dict[tuple[str, ...], tuple[str, ...]]) -> PackedMeta:
    """``shared`` gathers the different lists of names, so that each is kept once."""
    names = tuple(meta)
    return PackedMeta(shared.setdefault(names, names), tuple(meta.values()))
