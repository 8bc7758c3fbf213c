"""The ``gpuload`` command."""

import pkgutil
import warnings
from importlib import import_module
from typing import Any

import click

from gpuload.cli import commands
from gpuload.errors import BackendError, ClipError


class _Commands(click.Group):
    """Reports a user's mistakes and warnings without tracebacks or source lines."""

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except BrokenPipeError:  # As in `gpuload demo | head -1`, which click ends quietly.
                raise
            except (BackendError, ClipError, OSError, ValueError) as error:
                raise click.ClickException(str(error)) from error


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    click.echo(f"Warning: {message}", err=True)


@click.group(
    cls=_Commands,
    commands=[
        import_module(f"{commands.__name__}.{module.name}").command
        for module in pkgutil.iter_modules(commands.__path__)
    ],
    context_settings={"show_default": True, "help_option_names": ["-h", "--help"]},
    epilog="Example: gpuload demo",
)
@click.version_option(package_name="gpuload")
def main() -> None:
    """A fast, exact loader of variable-length video clips for PyTorch."""
