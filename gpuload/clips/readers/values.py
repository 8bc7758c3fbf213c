"""Times, numbers and names, as people write them."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from gpuload._common.quoting import brief

_CLOCK = re.compile(r"(?:(\d{1,6}):)?(\d{1,6}):([0-5]?\d)", re.ASCII)
_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_FRACTION = re.compile(r"[-+]?\d+([.,])\d+", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_ONE_READING = re.compile(r"(?![-+]?[1-9]\d{0,2}[.,]\d{3}\Z)[-+]?\d+([.,])\d+", re.ASCII)
_DIGITS_AND_POINTS = re.compile(r"[0-9.]+")
_UNIT = re.compile(r"\s?(s|secs?|seconds?)$")


def plain_seconds(cells: Sequence[str]) -> list[float | None] | None:
    """Read a column that has only digits and points, several times faster than cell by cell."""
    if not _DIGITS_AND_POINTS.fullmatch("".join(cells)):
        return None
    try:
        times_s = [float(cell) if cell else None for cell in cells]
    except ValueError:
        return None
    return None if math.inf in times_s else times_s


def to_number(value: Any) -> int | float | None:
    """Return the number that ``value`` is, or spells with a decimal point or comma, if any."""
    if not isinstance(value, str):
        return value if type(value) in (int, float) and abs(value) < 2**63 else None
    if _INTEGER.fullmatch(value):
        return int(value)
    if not _DECIMAL.fullmatch(value):
        return None
    if "," in value:
        refuse_grouped(value)
    found = float(value.replace(",", "."))
    return found if math.isfinite(found) else None


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """Return the mark in the first number that can be read in one way only, as ``1,234`` cannot."""
    texts = (cell for cell in cells if isinstance(cell, str))
    return next((match[1] for match in filter(None, map(_ONE_READING.fullmatch, texts))), None)


def with_point(value: Any, mark: str | None, delimiter: str | None) -> Any:
    """Put a point for the comma in a number, if the file's other numbers or semicolons say so."""
    if not isinstance(value, str) or not _FRACTION.fullmatch(value):
        return value
    if mark == "," and "." in value:
        refuse_grouped(value)
    return value.replace(",", ".") if mark == "," or (not mark and delimiter == ";") else value


def refuse_grouped(value: Any) -> None:
    """Refuse a number such as ``1.000``, whose mark may group thousands."""
    if isinstance(value, str) and _THOUSANDS.fullmatch(value):
        whole, rest = value[:-4], value[-3:]
        raise ValueError(
            f"{value!r} could be {whole}{rest}, or {whole} and a fraction. "
            f"Write {whole}{rest} or {whole}.{rest}0."
        )


def to_whole(value: Any, name: str) -> int:
    """Read an id or a count. Spreadsheets may write 3 as 3.0."""
    refuse_grouped(value)
    found = to_number(value)
    if found is None or found < 0 or found != int(found):
        raise ValueError(f"{name} must be a whole number, 0 or more, got {brief(value)}.")
    return int(found)


def to_seconds(value: Any, name: str) -> float:
    """Read ``12.5``, ``12,5``, ``00:12.5`` or ``00:00:12.50``, which all give the same float."""
    if isinstance(value, str) and ":" in value:
        clock, _, fraction = value.partition("," if "," in value else ".")
        if (digits := _clock_seconds(clock)) and (fraction.isdecimal() or not fraction):
            return float(f"{digits}.{fraction}")
    found = to_number(_UNIT.sub("", value) if isinstance(value, str) else value)
    if found is None or found < 0:
        raise ValueError(
            f"{name} must be a time from 0 on, such as 12.5, 00:12.5 or 00:00:12.50, "
            f"got {brief(value)}."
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


def to_video_name(value: Any, column: str) -> str:
    """Read a path or a video's id, without quotes around it. JSON may hold an id as a number."""
    text = str(value) if type(value) is int else value
    if isinstance(text, str) and len(text) > 1 and text[0] + text[-1] in ('""', "''", "“”"):
        text = text[1:-1].strip()
    if not isinstance(text, str) or not text or "\0" in text:
        raise ValueError(f"{column} must name a video, got {brief(value)}.")
    return text
