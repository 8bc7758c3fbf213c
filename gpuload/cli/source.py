"""The SOURCE argument and the loader's options, which the commands share.

Each flag has the name of the Python option that it sets.
"""

import mimetypes
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click
import torch
from click.core import ParameterSource

from gpuload.backends import BackendName
from gpuload.clips import ClipSet
from gpuload.loader.failures import OnError
from gpuload.plan.geometry import CropMode
from gpuload.plan.sampling import Overlong, Temporal

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

EXISTING = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
POSITIVE = click.IntRange(1)


@dataclass(frozen=True, slots=True)
class Source:
    """An annotation file, a manifest, a folder or one video, and how to read it."""

    path: Path
    root: Path | None
    format: str | None
    subset: str | None
    columns: dict[str, str] | None
    missing: str
    images: bool

    def read(self, *, classes: dict[Any, Any] | None = None) -> ClipSet:
        reader: Any = ClipSet
        kind = mimetypes.guess_type(self.path)[0] or ""
        if self.path.is_dir() or (not self.format and kind.startswith(("video/", "image/"))):
            for name in ("root", "format", "subset", "columns"):
                if getattr(self, name):
                    raise ValueError(f"--{name} is for annotation files. {self.path} is not one.")
            if not self.path.is_dir():
                return ClipSet([self.path])
            given = {"images": self.images, "classes": classes}
            return ClipSet(reader.from_folder(self.path, **{k: v for k, v in given.items() if v}))
        if self.images:
            raise ValueError(f"--images is for folders. {self.path} is not one.")
        return ClipSet(
            reader.from_file(
                self.path,
                root=self.root,
                format=self.format,
                subset=self.subset,
                columns=self.columns,
                classes=classes,
                missing=self.missing,
            )
        )


def _columns(text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in text.split(",")]
    if not all(role.strip() and name.strip() for role, _, name in pairs):
        raise ValueError(f"{text!r} is not like path=file,label=action.")
    return {role.strip(): name.strip() for role, _, name in pairs}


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
        click.option("--images", is_flag=True, help="Read a folder's pictures, not its videos."),
    ]
    if missing is None:
        choices, text = click.Choice(["raise", "skip"]), "What to do about videos that are absent."
        options.append(click.option("--missing", type=choices, default="raise", help=text))

    def gather(values: dict[str, Any]) -> dict[str, Any]:
        own = {field.name: values.pop(field.name, missing) for field in fields(Source)}
        return {"source": own["path"] and Source(**own)}

    return _gathering(options, gather)


def _size(text: object) -> int | tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d*)(?:[xX]([1-9]\d*))?", str(text))):
        raise ValueError(f"{text!r} is not like 224, or like 180x320 for height and width.")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _choice(literal: object) -> dict[str, Any]:
    """The loader's default is the first of each of its choices."""
    return {"type": click.Choice(get_args(literal)), "default": get_args(literal)[0]}


_DTYPES = click.Choice(["uint8", "float16", "bfloat16", "float32"])
_LOADING: dict[str, tuple[str, dict[str, Any]]] = {
    "fps": ("Frames to take a second.", {"type": click.FloatRange(0, min_open=True)}),
    "num_frames": ("Instead of --fps, frames to take from each clip.", {"type": POSITIVE}),
    "max_frames": ("The most frames in a clip.", {"type": POSITIVE}),
    "overlong": ("What happens to a longer clip.", _choice(Overlong)),
    "temporal": ("Which of its frames are kept.", _choice(Temporal)),
    "short_side": ("Scale first, to this many pixels.", {"type": POSITIVE}),
    "size": ("Pixels of each picture in a batch.", {"type": _size, "metavar": "N|HxW"}),
    "crop": ("How to reach --size.", _choice(CropMode)),
    "flip": ("The chance of a horizontal flip.", {"type": click.FloatRange(0, 1), "default": 0.0}),
    "dtype": ("Of the batches.", {"type": _DTYPES, "default": "uint8"}),
    "batch_size": ("The most clips in a batch.", {"type": POSITIVE}),
    "frame_budget": ("The most frames in a batch, padding included.", {"type": POSITIVE}),
    "seed": ("For all randomness.", {"type": click.IntRange(0, 2**63 - 1), "default": 0}),
    "backend": ("The decoder.", _choice(BackendName)),
    "device": ("Where batches arrive. The default is a GPU if there is one.", {}),
    "num_workers": ("Decoding threads. The default is one a core.", {"type": click.IntRange(0)}),
    "prefetch": ("Batches made ahead.", {"type": click.IntRange(0), "default": 2}),
    "on_error": ("What to do about a clip that cannot be loaded.", _choice(OnError)),
}
_REPLACES = {"num_frames": "fps", "frame_budget": "batch_size"}
"""Giving the first drops a command's default for the second."""


def loading_options(*names: str, **defaults: Any) -> Decorator:
    """Give a command ``loading``, a dict of options for ``VideoLoader``.

    The command gets a flag for each of ``names``, or with no names, all of them. ``defaults``
    replace the loader's own.
    """
    names = names or tuple(_LOADING)
    options: list[Decorator] = []
    for name in names:
        text, settings = _LOADING[name]
        default = {"default": defaults[name]} if name in defaults else {}
        options.append(click.option(flag(name), help=text, **settings | default))

    def gather(values: dict[str, Any]) -> dict[str, Any]:
        loading = {name: values.pop(name) for name in names}
        for name, replaced in _REPLACES.items():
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
