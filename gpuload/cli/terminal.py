"""Keeping the control codes in a user's labels, paths and metadata from reaching the terminal.

The passwords and queries of URLs are kept from it too, whichever library quotes them.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from gpuload._common.messages import reworded
from gpuload._common.quoting import printable, without_secrets
from gpuload.clips.errors import message_of


def echo(text: str) -> None:
    """Print to standard output."""
    click.echo(_printable_lines(text))


@contextmanager
def escaping_reports() -> Iterator[None]:
    """Do for a command's errors, warnings and log what :func:`echo` does for its output.

    Enter it inside ``warnings.catch_warnings``, which puts back the way of showing a warning.
    """
    log, show = logging.getLogger("gpuload"), warnings.showwarning

    def show_escaped(message: Warning | str, *where: Any, **more: Any) -> None:
        text = message if isinstance(message, str) else message_of(message)
        show(reworded(text, _printable_lines), *where, **more)

    warnings.showwarning = show_escaped
    log.addFilter(_escape_record)
    try:
        yield
    except click.ClickException as error:
        if (text := _printable_lines(error.format_message())) == error.format_message():
            raise
        kind = click.UsageError if isinstance(error, click.UsageError) else click.ClickException
        raise kind(text) from error
    finally:
        log.removeFilter(_escape_record)


def _escape_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = _printable_lines(record.getMessage()), None
    return True


def _printable_lines(text: str) -> str:
    return "\n".join(printable(without_secrets(line)) for line in text.split("\n"))
