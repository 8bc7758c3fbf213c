"""Times, numbers and names, as people write them."""

import math
import re
from typing import Any

_CLOCK = re.compile(r"(?:(\d{1,6}):)?(\d{1,6}):([0-5]\d?|[6-9])(?:[.,](\d+))?", re.ASCII)
_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_UNIT = re.compile(r"\s?(s|secs?|seconds?)$")


def number(value: Any) -> int | float | None:
    """The number that ``value`` is or spells, with a decimal point or comma, if any."""
    if not isinstance(value, str):
        return value if type(value) in (int, float) and abs(value) < 2**63 else None
    if _INTEGER.fullmatch(value):
        return int(value)
    if not _DECIMAL.fullmatch(value):
        return None
    if _THOUSANDS.fullmatch(value):
        raise ValueError(
            f"{value!r} could be {value.replace(',', '.')} or {value.replace(',', '')}. "
            "Write one of those."
        )
    found = float(value.replace(",", "."))
    return found if math.isfinite(found) else None


def whole(value: Any, name: str) -> int:
    """An id or a count. Spreadsheets may write 3 as 3.0."""
    found = number(value)
    if found is None or found < 0 or found != int(found):
        raise ValueError(f"{name} must be a whole number, 0 or more, got {value!r}.")
    return int(found)


def seconds(value: Any, name: str) -> float:
    """From ``12.5``, ``12,5``, ``00:12.5`` or ``00:00:12.50``, which all give the same float."""
    if isinstance(value, str):
        clock = _CLOCK.fullmatch(value)
        if clock and not (clock[1] and int(clock[2]) > 59):
            hours, minutes, secs, fraction = clock.groups("0")
            return float(f"{int(hours) * 3600 + int(minutes) * 60 + int(secs)}.{fraction}")
    found = number(_UNIT.sub("", value) if isinstance(value, str) else value)
    if found is None or found < 0:
        raise ValueError(
            f"{name} must be a time from 0 on, such as 12.5, 00:12.5 or 00:00:12.50, got {value!r}."
        )
    return float(found)


def is_blank(value: Any) -> bool:
    return value is None or value == ""


def name_of(value: Any, column: str) -> str:
    """A path or a video's id, without any quotes around it. JSON may hold an id as a number."""
    text = str(value) if type(value) is int else value
    if isinstance(text, str) and len(text) > 1 and text[0] + text[-1] in ('""', "''", "“”"):
        text = text[1:-1].strip()
    if not isinstance(text, str) or not text or "\0" in text:
        raise ValueError(f"{column} must name a video, got {value!r}.")
    return text
