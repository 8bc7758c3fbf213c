"""What a loader was given, as far as it must be the same on every rank."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from gpuload.loader import state
from gpuload.loader.agreement.listings import Listing
from gpuload.loader.agreement.sites import call_site
from gpuload.loader.ranks import Ranks

_alive: "WeakValueDictionary[int, Terms]" = WeakValueDictionary()


class Terms:
    """They last as long as their loader. Nothing is worked out unless there are ranks to compare.

    ``options`` are those of a saved state. ``amount`` says how many clips or arrays ``lines``
    lists, and ``ranks`` are those that the loader was given, if any.
    """

    def __init__(
        self,
        options: Mapping[str, Any],
        amount: str,
        lines: Callable[[], Iterable[str]],
        ranks: Ranks | None,
    ) -> None:
        self._options, self.amount, self.ranks = options, amount, ranks
        self.listing = Listing(lines)
        self.site = f"made at {call_site()}"
        _alive[id(self)] = self

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self.__dict__.update(fields)
        _alive[id(self)] = self

    @cached_property
    def options(self) -> dict[str, Any]:
        text = json.dumps(state.plain_options(self._options))
        options: dict[str, Any] = json.loads(text, parse_float=_whole_if_possible)
        return options

    @cached_property
    def digest(self) -> str:
        return state.digest([json.dumps(self.options).encode(), self.listing.digest.encode()])

    def is_shared_among(self, group: Ranks) -> bool:
        """Given other ranks than the group's, a loader works alone or in a subgroup."""
        return self.ranks in (None, group)


def alive() -> list[Terms]:
    """Return the terms of all the loaders in this process."""
    return [terms for reference in _alive.valuerefs() if (terms := reference())]


def _whole_if_possible(text: str) -> float:
    """So ``fps=8`` agrees with ``fps=8.0``."""
    number = float(text)
    return int(number) if number.is_integer() else number
