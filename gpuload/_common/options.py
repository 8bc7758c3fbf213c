"""The options by which a saved state, or another rank, knows a loader."""

from collections.abc import Iterator, Mapping
from dataclasses import field, fields
from typing import Any

_LATER = {"later": True}


def later_option(default: Any) -> Any:
    """Declare a field for an option that the first release did not have.

    While it has its default it is left out of a state, which so stays as that release wrote it.
    """
    return field(default=default, metadata=_LATER)


def options_of(*parts: Any) -> dict[str, Any]:
    """Return the fields of these dataclasses. Of a function, only that there is one is known."""
    options = {}
    for part in parts:
        for option in fields(part):
            value = getattr(part, option.name)
            if option.metadata != _LATER or value != option.default:
                options[option.name] = "a function" if callable(value) else value
    return options


def differing_options(
    one: Mapping[str, Any], other: Mapping[str, Any]
) -> Iterator[tuple[str, str, str]]:
    """Yield each option that differs, with both values as text. One that is left out is off."""
    for name in {**one, **other}:
        own, theirs = one.get(name), other.get(name)
        is_in_both = name in one and name in other
        if own != theirs and (is_in_both or own or theirs):
            yield name, _shown(one, name), _shown(other, name)


def _shown(options: Mapping[str, Any], name: str) -> str:
    return repr(options[name]) if name in options else "unset"
