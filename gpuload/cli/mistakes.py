"""Reporting a user's mistakes, and warnings, in the terms of the command line."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
import torch
from tqdm import tqdm

from gpuload._common.errors import BackendError
from gpuload._common.messages import Message, Option, respelled
from gpuload._common.quoting import without_secrets
from gpuload.clips.errors import ClipError, message_of

MISTAKES = (BackendError, ClipError, ModuleNotFoundError, OSError, ValueError)

_CAN_SKIP = "gpuload.can_skip"


class Commands(click.Group):
    """Shows no traceback, usage text or line of source."""

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _without_usage():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        def reworded(message: BaseException | str) -> str:
            text = message if isinstance(message, str) else message_of(message)
            return in_flags(text, self.commands.get(ctx.invoked_subcommand or "", self))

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
                text = reworded(error)
                if isinstance(error, ClipError) and ctx.meta.get(_CAN_SKIP):
                    text = _with_skipping(text)
                raise click.ClickException(text) from error
            except (MemoryError, torch.OutOfMemoryError) as error:
                text = "Out of memory. Set or lower {@frame_budget}, or make the pictures smaller."
                raise click.ClickException(reworded(Message(text))) from error


def offer_skipping() -> None:
    """Have the running command say, if a clip stops it, that ``--on-error skip`` would go on."""
    click.get_current_context().meta[_CAN_SKIP] = True


def _with_skipping(text: str) -> str:
    if "--on-error" in text:
        return text
    space = "\n" if "\n" in text else " "  # It must not seem to be about the last file of a list.
    return f"{text}{space}To go on without what cannot be loaded, add --on-error skip."


@contextmanager
def _without_usage() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        raise click.UsageError(without_secrets(error.format_message()) + hint) from error


def in_flags(message: str, command: click.Command) -> str:
    """Turn the library's ``missing="skip"`` into ``--missing skip``, where there is such a flag."""
    flags = {p.name: max(p.opts, key=len) for p in command.params if isinstance(p, click.Option)}

    def spell(option: Option) -> str:
        if option.name not in flags:
            return "$GPULOAD_INDEX_DIR" if option.name == "index_dir" else option.text
        if option.value is None or option.value is True:
            return flags[option.name]
        if option.name == "short_side" and isinstance(option.value, tuple):
            return f"{flags[option.name]} {'-'.join(map(str, option.value))}"
        return f"{flags[option.name]} {_as_typed(option.value)}"

    return str(respelled(message, spell))


def _as_typed(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{key}={'' if own is None else own}" for key, own in value.items())
    if isinstance(value, tuple):  # It is a list of names, or a size.
        return ("," if isinstance(value[0], str) else "x").join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
