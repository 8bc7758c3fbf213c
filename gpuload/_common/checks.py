"""Checks of options and format versions, so that every wrong one is reported in the same words."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any

from gpuload._common.messages import Message

_LONGEST_PATH = 4096


def from_array(value: Any) -> Any:
    """Turn a NumPy or torch value into Python numbers, and leave anything else alone."""
    return value.tolist() if hasattr(value, "tolist") else value


def is_integer(value: object) -> bool:
    return isinstance(value, (int, Integral)) and not isinstance(value, bool)


def is_number(value: Any) -> bool:
    """True for a finite int or float."""
    is_real = isinstance(value, (int, float, Real))  # The last is many times as slow to ask about.
    return is_real and not isinstance(value, bool) and math.isfinite(value)


def require(valid: bool, name: str, value: object, expected: str) -> None:
    """``name`` is that of an option, or else words such as "A clip's path"."""
    if not valid:
        subject = Message(f"{{@{name}}}") if name.isidentifier() else name
        template = "{subject} must be {expected}, got {value!r}."
        raise ValueError(Message(template, subject=subject, expected=expected, value=value))


def one_of(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        require(False, name, value, "one of " + ", ".join(map(repr, choices)))


def integer(name: str, value: Any, *, minimum: int, optional: bool = False) -> None:
    valid = (optional and value is None) or (is_integer(value) and value >= minimum)
    expected = f"an integer of at least {minimum}"
    require(valid, name, value, f"{expected}, or None" if optional else expected)


def path_length(name: str, path: object) -> None:
    """Refuse a file's contents in place of its path, which every later message would repeat."""
    if isinstance(path, (str, PurePath)) and len(str(path)) > _LONGEST_PATH:
        require(False, name, path, f"at most {_LONGEST_PATH:,} characters long")


def not_newer(subject: object, version: object, newest: int) -> None:
    """Refuse what a later release stored. Any other wrong version is for the caller to report."""
    if isinstance(version, int) and version > newest:
        raise ValueError(
            f"{subject} has format {version}, and this gpuload reads up to {newest}. "
            "Upgrade gpuload."
        )
