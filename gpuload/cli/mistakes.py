"""Reporting a user's mistakes, and warnings, in the terms of the command line."""

import io
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
import torch
from tqdm import tqdm

from gpuload._common.errors import BackendError
from gpuload.clips.errors import ClipError

MISTAKES = (BackendError, ClipError, OSError, ValueError)

# A whole word, so that a path such as videos/fps=30/a.mp4 is left alone.
_OPTION = re.compile(
    r"""(?<![^\s(]) (?P<name>[a-z_]+)
    (?P<equals>= (?P<value> '[^']*' | "[^"]*" | \{[^}]*\} | \(\d+,\ \d+\) | \d+(\.\d+)? | True )? )?
    (?= [\s,;)] | [.:](\s|$) | $ )""",
    re.VERBOSE,
)


class Commands(click.Group):
    """Shows no traceback, usage text or line of source."""

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _without_usage():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        def reworded(message: object) -> str:
            return in_flags(str(message), self.commands.get(ctx.invoked_subcommand or "", self))

        def show(message: Warning | str, *_: object, **__: object) -> None:
            tqdm.write(f"Warning: {reworded(message)}", sys.stderr)  # Not into a progress bar.

        if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name may be in any encoding.
            sys.stdout.reconfigure(errors="backslashreplace")
        with warnings.catch_warnings(), _without_usage():
            warnings.showwarning = show
            try:
                return super().invoke(ctx)
            except BrokenPipeError:  # As in `gpuload demo | head -1`, which click ends quietly.
                raise
            except MISTAKES as error:
                raise click.ClickException(reworded(error)) from error
            except (MemoryError, torch.OutOfMemoryError) as error:
                message = "Out of memory. Set or lower frame_budget, or make the pictures smaller."
                raise click.ClickException(reworded(message)) from error


@contextmanager
def _without_usage() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        raise click.UsageError(error.format_message() + hint) from error


def in_flags(message: str, command: click.Command) -> str:
    """Turn the library's ``missing="skip"`` into ``--missing skip``, where there is such a flag."""
    flags = {p.name: max(p.opts, key=len) for p in command.params if isinstance(p, click.Option)}

    def reword(match: re.Match[str]) -> str:
        name, value = match["name"], match["value"]
        if name == "index_dir" and name not in flags:
            return "$GPULOAD_INDEX_DIR"
        # With no "=" or "_" it may be a plain word, as in "the size of the file".
        if name not in flags or not (match["equals"] or "_" in name or name == "fps"):
            return match[0]
        if value in (None, "True"):
            return flags[name]
        if value[0] == "{":
            value = re.sub(r"""['"{}]""", "", value).replace(": ", "=").replace(", ", ",")
        elif value[0] == "(":
            value = value[1:-1].replace(", ", "x")
        return f"{flags[name]} " + value.strip("'\"")

    return _OPTION.sub(reword, message)
