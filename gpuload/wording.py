"""Counts and examples in messages."""

from collections.abc import Collection
from itertools import islice


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def examples(items: Collection[object], most: int = 3, between: str = ", ") -> str:
    shown = between.join(str(item) for item in islice(items, most))
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")
