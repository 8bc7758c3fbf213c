"""Counts, sizes and examples in messages."""

from collections.abc import Collection
from itertools import islice

from gpuload._common.messages import Message
from gpuload._common.quoting import shortened, without_secrets


def counted(number: int, thing: str, plural: str = "s") -> str:
    return f"1 {thing}" if number == 1 else f"{number:,} {thing}{plural}"


def in_bytes(count: float) -> str:
    if count >= 1e9:
        return f"{count / 1e9:,.1f} GB"
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:,.1f} kB"


def examples(items: Collection[object], most: int = 3, between: str = ", ") -> str:
    """List the first few items. Those that are messages keep their options."""
    texts = [x if isinstance(x, Message) else _example(x) for x in islice(items, most)]
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return Message.joined("", [Message.joined(between, texts), rest])


def _example(item: object) -> str:
    return shortened(without_secrets(f"{item}"), 500)
