"""The SOURCE argument and the loader's options, which the commands share.

Each flag has the name of the Python option that it sets.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any

import click
import torch
from click.core import ParameterSource

from gpuload.cli.loader_flags import LOADER_FLAGS
from gpuload.clips.listing import MEDIA_SUFFIXES
from gpuload.clips.readers import Missing, holds_annotations
from gpuload.clipset import ClipSet

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

EXISTING = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
POSITIVE = click.IntRange(1)
ABOVE_ZERO = click.FloatRange(0, min_open=True)


@dataclass(frozen=True, slots=True)
class Source:
    """An annotation file, a manifest, a folder or one video, and how to read it."""

    path: Path
    root: Path | None
    format: str | None
    subset: str | None
    columns: dict[str, Any] | None
    missing: Missing
    images: bool

    @property
    def is_annotation_file(self) -> bool:
        """Or a folder that stands for one, as those of HMDB51 and Hugging Face do."""
        if self.path.is_dir():
            return holds_annotations(self.path)
        return self.path.suffix.lower() not in MEDIA_SUFFIXES

    def read(self, *, classes: dict[Any, Any] | None = None) -> ClipSet:
        """Return one clip or more."""
        given = {name: getattr(self, name) for name in ("root", "format", "subset", "columns")}
        if self.images and not self.path.is_dir():
            raise ValueError(f"--images is for folders. {self.path} is not one.")
        if self.is_annotation_file:
            clips = ClipSet.from_file(self.path, classes=classes, missing=self.missing, **given)
        elif names := [name for name, value in given.items() if value]:
            raise ValueError(f"--{names[0]} is for annotation files. {self.path} is not one.")
        elif self.path.is_dir():
            clips = ClipSet.from_folder(self.path, self.images, classes=classes)
        else:
            clips = ClipSet([self.path])
        if not clips:
            raise ValueError(f"{self.path} holds no clips.")
        return clips


def _columns(text: str) -> dict[str, Any]:
    """A role with no name has no column, and one that is given twice has several."""
    names: dict[str, list[str]] = {}
    for role, equals, name in (pair.partition("=") for pair in text.split(",")):
        if not (role.strip() and equals):
            raise ValueError(f"{text!r} is not like path=file,label=action.")
        names.setdefault(role.strip(), []).append(name.strip())
    return {role: own if len(own) > 1 else own[0] or None for role, own in names.items()}


def source_options(*, missing: str | None = None, required: bool = True) -> Decorator:
    """Give a command ``source``: a :class:`Source`, or ``None`` if that may be left out.

    With ``missing``, the command always reads that way, and has no ``--missing``.
    """
    options: list[Decorator] = [
        click.argument(
            "path", metavar="SOURCE" if required else "[SOURCE]", required=required, type=EXISTING
        ),
        click.option("--root", type=FOLDER, help="The folder of an annotation file's videos."),
        click.option("--format", metavar="NAME", help="Its format, if the guess is wrong."),
        click.option("--subset", metavar="NAME", help="Its part to read, if it has several."),
        click.option(
            "--columns",
            type=_columns,
            metavar="ROLE=NAME,...",
            help="Its columns, as in path=file,start=from,end=to,label=action.",
        ),
        click.option("--images", is_flag=True, help="Count a folder's still pictures too."),
    ]
    if missing is None:
        choices, text = click.Choice(["raise", "skip"]), "What to do about videos that are absent."
        options.append(click.option("--missing", type=choices, default="raise", help=text))

    def gather(values: dict[str, Any]) -> dict[str, Any]:
        own = {field.name: values.pop(field.name, missing) for field in fields(Source)}
        return {"source": own["path"] and Source(**own)}

    return _gathering(options, gather)


_REPLACES = [
    ("num_frames", "fps"),
    ("num_frames", "max_frames"),
    ("frame_budget", "batch_size"),
    ("size", "short_side"),
]
"""Giving the first drops a command's default for the second."""


def loading_options(*names: str, **defaults: Any) -> Decorator:
    """Give a command ``loading``, a dict of options for ``VideoLoader``.

    The command gets a flag for each of ``names``, or with no names, all of them. ``defaults``
    replace the loader's own.
    """
    names = names or tuple(LOADER_FLAGS)
    options: list[Decorator] = []
    for name in names:
        text, settings = LOADER_FLAGS[name]
        default = {"default": defaults[name]} if name in defaults else {}
        options.append(click.option(flag(name), help=text, **settings | default))

    def gather(values: dict[str, Any]) -> dict[str, Any]:
        loading = {name: values.pop(name) for name in names}
        for name, replaced in _REPLACES:
            if was_given(name) and replaced in loading and not was_given(replaced):
                loading[replaced] = None
        if "dtype" in loading:
            loading["dtype"] = getattr(torch, loading["dtype"])
        return {"loading": loading}

    return _gathering(options, gather)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def was_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def _gathering(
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
