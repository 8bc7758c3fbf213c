"""Running the ``gpuload`` command in the tests' own process."""

import re

from click.testing import CliRunner

from gpuload.cli import main


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), "", catch_exceptions=False)


def succeed(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.output
    assert "\r" not in result.output  # Progress bars are for terminals.
    return result.stdout


def refuse(*arguments, saying):
    """The command fails, and one line says why."""
    result = run(*arguments)
    assert result.exit_code in (1, 2), result.output
    assert re.fullmatch(f"(Warning: .*\n)*Error: .*{saying}.*\n", result.stderr), result.stderr
