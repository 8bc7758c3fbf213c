"""Progress bars, on a terminal only."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


class _Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # tqdm's monitor is a thread that never ends.


def progress(
    items: Iterable[T], title: str, unit: str, *, total: int | None = None, delay_s: float = 0
) -> "tqdm[T]":
    return _Bar(
        items, title, total, unit=unit, delay=delay_s, miniters=1, leave=False, disable=None
    )
