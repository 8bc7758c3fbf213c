"""The ``gpuload`` command."""

import pkgutil
from importlib import import_module

import click

from gpuload.cli import commands
from gpuload.cli.mistakes import Commands
from gpuload.cli.terminal import escaping_reports


@click.group(
    cls=Commands,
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
    click.get_current_context().with_resource(escaping_reports())
