"""What the commands' flags are made with. Each has the name of the Python option that it sets."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from gpuload.clips.arguments import place_to_write
from gpuload.sources.archives.formats import SUFFIX
from gpuload.sources.locations import Url, as_location

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _Input(click.Path):
    """A URL, or a path that leads into an archive, is checked when it is read."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            place = as_location(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if isinstance(place, Url) or SUFFIX.search(str(place)):
            return place
        return super().convert(value, param, ctx)


class Output(click.Path):
    """A place to write to."""

    def __init__(self, **options: Any) -> None:
        super().__init__(path_type=Path, **options)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            path = place_to_write("An output", value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        return super().convert(path, param, ctx)


EXISTING = _Input(exists=True, path_type=Path)
FOLDER = _Input(exists=True, file_okay=False, path_type=Path)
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
