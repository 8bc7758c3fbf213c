"""The SOURCE argument, and the flags that say how to read it."""

from dataclasses import dataclass, fields
from typing import Any

import click

from gpuload.cli.flags import EXISTING, FOLDER, Decorator, flag, gathering
from gpuload.clips.readers import Missing, holds_annotations
from gpuload.clips.suffixes import MEDIA_SUFFIXES
from gpuload.clipset import ClipSet
from gpuload.sources.archives.formats import is_archive_name
from gpuload.sources.folders import is_folder
from gpuload.sources.locations import Location

_SHARDS = "webdataset"
_FOR_ANNOTATION_FILES = ("root", "format", "encoding", "subset", "columns", "allow_urls")


@dataclass(frozen=True, slots=True)
class Source:
    """An annotation file, a manifest, a folder, shards or one video, and how to read it."""

    path: Location
    root: Location | None
    format: str | None
    encoding: str | None
    subset: str | None
    columns: dict[str, Any] | None
    missing: Missing
    images: bool
    allow_urls: bool
    label: str | None
    video: str | None
    frame_rate: float | None
    rgb_frames: bool

    @property
    def is_shards(self) -> bool:
        """Without a pattern or one of these flags, a tar is a folder like any other."""
        is_pattern = is_archive_name(self.path) and "{" in f"{self.path}"
        return bool(self.label or self.video or self.format == _SHARDS or is_pattern)

    @property
    def is_annotation_file(self) -> bool:
        """Whether it is one, or a folder that stands for one, as HMDB51's does."""
        if self.is_shards:
            return False
        if is_folder(self.path):
            return holds_annotations(self.path, self.encoding)
        return self.path.suffix.lower() not in MEDIA_SUFFIXES

    def read(self, *, classes: dict[Any, Any] | None = None) -> ClipSet:
        """Return one clip or more."""
        given = {name: getattr(self, name) for name in _FOR_ANNOTATION_FILES}
        given["format"] = None if self.format == _SHARDS else self.format
        if self.images and (self.is_shards or not is_folder(self.path)):
            raise ValueError(f"--images is for folders. {self.path} is not one.")
        if self.rgb_frames:
            if not (self.is_annotation_file and (self.format or "epic").startswith("epic")):
                raise ValueError(f"--rgb-frames is for EPIC-Kitchens' tables, not {self.path}.")
            given["format"] = "epic_rgb_frames"
        either: dict[str, Any] = {"classes": classes, "frame_rate": self.frame_rate}
        if self.is_annotation_file:
            clips = ClipSet.from_file(self.path, missing=self.missing, **either, **given)
        elif names := [name for name, value in given.items() if value]:
            raise ValueError(f"{flag(names[0])} is for annotation files. {self.path} is not one.")
        elif self.frame_rate is not None and (self.is_shards or not is_folder(self.path)):
            raise ValueError(f"--frame-rate is for folders of pictures. {self.path} is not one.")
        elif self.is_shards:
            clips = ClipSet.from_webdataset(
                self.path, self.label, video=self.video, classes=classes
            )
        elif is_folder(self.path):
            clips = ClipSet.from_folder(self.path, self.images, **either)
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


def source_options(*, missing: Missing = "raise") -> Decorator:
    """Give a command ``source``: a :class:`Source`.

    ``missing`` is the default of ``--missing``. Only a command whose default is to keep absent
    videos offers that.
    """
    options: list[Decorator] = [
        click.argument("path", metavar="SOURCE", type=EXISTING),
        click.option("--root", type=FOLDER, help="The folder of an annotation file's videos."),
        click.option("--format", metavar="NAME", help="Its format, if the guess is wrong."),
        click.option("--encoding", metavar="NAME", help="Its encoding, if the guess is wrong."),
        click.option("--subset", metavar="NAME", help="Its part to read, if it has several."),
        click.option(
            "--columns",
            type=_columns,
            metavar="ROLE=NAME,...",
            help="Its columns, as in path=file,start=from,end=to,label=action.",
        ),
        click.option("--allow-urls", is_flag=True, help="Open its URLs, even outside --root."),
        click.option("--images", is_flag=True, help="Count a folder's still pictures too."),
        click.option("--label", metavar="FIELD", help="The field of shards that has the class."),
        click.option("--video", metavar="FIELD", help="Their field to load, if there are several."),
        click.option(
            "--frame-rate",
            type=float,
            metavar="FPS",
            help="Each video is a folder of pictures, at this rate.",
        ),
        click.option(
            "--rgb-frames", is_flag=True, help="Read EPIC-Kitchens' JPEGs, not its videos."
        ),
        click.option(
            "--missing",
            type=click.Choice(["raise", "skip", *(["keep"] if missing == "keep" else [])]),
            default=missing,
            help="What to do about videos that are absent.",
        ),
    ]

    def gather(values: dict[str, Any]) -> dict[str, Any]:
        return {"source": Source(**{f.name: values.pop(f.name) for f in fields(Source)})}

    return gathering(options, gather)
