"""Times, numbers and names, as people write them."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

_CLOCK = re.compile(r"(?:(\d{1,6}):)?(\d{1,6}):([0-5]?\d)", re.ASCII)
_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_FRACTION = re.compile(r"[-+]?\d+([.,])\d+", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_UNIT = re.compile(r"\s?(s|secs?|seconds?)$")


def number(value: Any) -> int | float | None:
    """The number that ``value`` is or spells, with a decimal point or comma, if any."""
    if not isinstance(value, str):
        return value if type(value) in (int, float) and abs(value) < 2**63 else None
    if _INTEGER.fullmatch(value):
        return int(value)
    if not _DECIMAL.fullmatch(value):
        return None
    if "," in value and _THOUSANDS.fullmatch(value):
        raise _two_readings(value)
    found = float(value.replace(",", "."))
    return found if math.isfinite(found) else None


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """The mark in the first number that can be read in one way only, as ``1,234`` cannot."""
    plain = (c for c in cells if isinstance(c, str) and not _THOUSANDS.fullmatch(c))
    return next((match[1] for cell in plain if (match := _FRACTION.fullmatch(cell))), None)


def with_point(value: Any, mark: str | None, delimiter: str | None) -> Any:
    """Put a point for the comma in a number, if the file's other numbers or semicolons say so."""
    if not isinstance(value, str) or not _FRACTION.fullmatch(value):
        return value
    if mark == "," and "." in value and _THOUSANDS.fullmatch(value):
        raise _two_readings(value)
    return value.replace(",", ".") if mark == "," or (not mark and delimiter == ";") else value


def refuse_grouped(value: Any) -> None:
    """Where a whole number is expected, ``1.000`` may be a thousand."""
    if isinstance(value, str) and _THOUSANDS.fullmatch(value):
        raise _two_readings(value)


def _two_readings(value: str) -> ValueError:
    whole_part, rest = value[:-4], value[-3:]
    return ValueError(
        f"{value!r} could be {whole_part}{rest}, or {whole_part} and a fraction. "
        f"Write {whole_part}{rest} or {whole_part}.{rest}0."
    )


def whole(value: Any, name: str) -> int:
    """An id or a count. Spreadsheets may write 3 as 3.0."""
    refuse_grouped(value)
    found = number(value)
    if found is None or found < 0 or found != int(found):
        raise ValueError(f"{name} must be a whole number, 0 or more, got {value!r}.")
    return int(found)


def seconds(value: Any, name: str) -> float:
    """From ``12.5``, ``12,5``, ``00:12.5`` or ``00:00:12.50``, which all give the same float."""
    if isinstance(value, str) and ":" in value:
        clock, _, fraction = value.partition("," if "," in value else ".")
        if (digits := _clock_seconds(clock)) and (fraction.isdecimal() or not fraction):
            return float(f"{digits}.{fraction}")
    found = number(_UNIT.sub("", value) if isinstance(value, str) else value)
    if found is None or found < 0:
        raise ValueError(
            f"{name} must be a time from 0 on, such as 12.5, 00:12.5 or 00:00:12.50, got {value!r}."
        )
    return float(found)


@lru_cache(maxsize=8192)
def _clock_seconds(clock: str) -> str | None:
    match = _CLOCK.fullmatch(clock)
    if not match or (match[1] and int(match[2]) > 59):
        return None
    hours, minutes, secs = map(int, match.groups("0"))
    return str(hours * 3600 + minutes * 60 + secs)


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
