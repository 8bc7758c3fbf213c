"""What the commands' flags are made with. Each has the name of the Python option that it sets."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

EXISTING = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
POSITIVE = click.IntRange(1)
ABOVE_ZERO = click.FloatRange(0, min_open=True)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def was_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def gathering(
    options: list[Decorator], gather: Callable[[dict[str, Any]], dict[str, Any]]
) -> Decorator:
    """Add ``options`` to a command, which gets what ``gather`` makes of them in their place."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def run(**values: Any) -> Any:
            gathered = gather(values)
            return function(**gathered, **values)

        command: Callable[..., Any] = run
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
