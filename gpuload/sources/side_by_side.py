"""Asking the same of many places. Remote ones are asked side by side, as each mostly waits."""

from collections.abc import Callable, Collection
from typing import TypeVar

from gpuload._common.workers import Workers
from gpuload.sources.locations import Location, Url
from gpuload.sources.remote import REQUESTS_IN_FLIGHT

T = TypeVar("T")
Place = TypeVar("Place", bound=Location)


def ask_each(function: Callable[[Place], T], places: Collection[Place]) -> list[T]:
    """Return the answers in the order of the places, or raise the first error among them."""
    is_remote = len(places) > 1 and any(isinstance(place, Url) for place in places)
    with Workers(REQUESTS_IN_FLIGHT if is_remote else 0) as workers:
        return [wait() for wait in workers.run_ahead(function, places)]
