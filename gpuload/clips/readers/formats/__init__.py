"""The formats. Each is a module with ``fits(document)`` and ``read(document)``, and a line here."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpuload._common import checks
from gpuload._common.messages import Message
from gpuload.clips.readers import roles
from gpuload.clips.readers.annotations import Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.formats import (
    activitynet,
    charades,
    dali,
    epic,
    hmdb51,
    kinetics,
    manifest,
    path_label,
    rawframes,
    ssv2,
    table,
    ucf101,
    videofolder,
)
from gpuload.sources.locations import Location


class Format(NamedTuple):
    read: Callable[[Document], Contents]
    fits: Callable[[Document], bool] | None = None
    """A format without this is never guessed. It raises if another format would fit as well."""
    columns: Sequence[str] = ()
    """The names by which its header is told from a title."""


FORMATS = {  # The first that fits is taken, so the particular come before the general.
    "hmdb51": Format(hmdb51.read, hmdb51.fits),
    "manifest": Format(manifest.read, manifest.fits),
    "activitynet": Format(activitynet.read, activitynet.fits),
    "ssv2": Format(ssv2.read, ssv2.fits),
    "epic100": Format(epic.read, epic.fits, epic.COLUMNS),
    "epic55": Format(epic.read),
    "epic_rgb_frames": Format(epic.read_frames),
    "kinetics": Format(kinetics.read, kinetics.fits, kinetics.COLUMNS),
    "charades": Format(charades.read, charades.fits, charades.COLUMNS),
    "charades_multilabel": Format(charades.read_multilabel),
    "ucf101": Format(ucf101.read, ucf101.fits),
    "videofolder": Format(videofolder.read, videofolder.fits),
    "rawframes": Format(rawframes.read, rawframes.fits),
    "rawframes_offset": Format(rawframes.read_with_offsets),
    "rawframes_multilabel": Format(rawframes.read_multilabel),
    "dali": Format(dali.read, dali.fits),
    "path_label": Format(path_label.read, path_label.fits),
    "table": Format(table.read, lambda document: True),
}


def holds_annotations(folder: Location, encoding: str | None) -> bool:
    """Whether ``read`` takes this folder: one that has HMDB51's lists or Hugging Face's table."""
    inner = videofolder.metadata_in(folder)
    if inner and videofolder.is_metadata(Document(inner, encoding, is_known_column=roles.is_known)):
        return True
    return hmdb51.fits(Document(folder, encoding))


def read(document: Document, name: str | None) -> tuple[Location, Contents]:
    """Return the file that was read, which may lie in the folder given, and its contents."""
    checks.one_of("format", name, (*FORMATS, None))
    if document.columns and name not in (None, "table", "videofolder"):
        template = "{named} has columns of its own. Leave out {format=} or {columns=}."
        raise ValueError(Message(template, named=Message("{format=}", format=name)))
    known = {column for entry in FORMATS.values() for column in entry.columns}
    known.update(column for names in document.columns.values() for column in names)
    document = replace(document, is_known_column=lambda key: key in known or roles.is_known(key))
    if document.is_folder and not hmdb51.fits(document):
        document = replace(document, path=videofolder.metadata_in(document.path) or document.path)
    if name is None and document.columns:
        name = "videofolder" if videofolder.is_metadata(document) else "table"
    if name is None:
        name = next(name for name, entry in FORMATS.items() if entry.fits and entry.fits(document))
    return document.path, FORMATS[name].read(document)
