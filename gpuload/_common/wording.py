"""Counts, sizes and examples in messages."""

from collections.abc import Collection
from itertools import islice


def counted(number: int, thing: str, plural: str = "s") -> str:
    return f"{number:,} {thing}{plural * (number != 1)}"


def in_bytes(count: float) -> str:
    unit, size = next((u for u in (("GB", 1e9), ("MB", 1e6)) if count >= u[1]), ("kB", 1e3))
    return f"{count / size:,.1f} {unit}"


def examples(items: Collection[object], most: int = 3, between: str = ", ") -> str:
    shown = between.join(str(item) for item in islice(items, most))
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")
