"""The formats. Each is a module with ``fits(document)`` and ``read(document)``, and a line here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpuload._common import checks
from gpuload.clips.readers import roles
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
    ssv2,
    table,
    ucf101,
    videofolder,
)
from gpuload.clips.readers.rows import Annotations
from gpuload.labels.classes import Classes


class Format(NamedTuple):
    read: Callable[[Document], Annotations]
    fits: Callable[[Document], bool] | None = None
    """Raises if the file could as well be another format. Without it, the format is not guessed."""
    columns: Sequence[str] = ()
    """Names by which its header is told from a title."""


FORMATS = {  # The first that fits is taken, so the particular come before the general.
    "hmdb51": Format(hmdb51.read, hmdb51.fits),
    "manifest": Format(manifest.read, manifest.fits),
    "activitynet": Format(activitynet.read, activitynet.fits),
    "ssv2": Format(ssv2.read, ssv2.fits),
    "epic100": Format(epic.read, epic.fits, epic.COLUMNS),
    "epic55": Format(epic.read),
    "kinetics": Format(kinetics.read, kinetics.fits, kinetics.COLUMNS),
    "charades": Format(charades.read, charades.fits, charades.COLUMNS),
    "charades_multilabel": Format(charades.read_multilabel),
    "ucf101": Format(ucf101.read, ucf101.fits),
    "videofolder": Format(videofolder.read, videofolder.fits),
    "dali": Format(dali.read, dali.fits),
    "path_label": Format(path_label.read, path_label.fits),
    "table": Format(table.read, lambda document: True),
}


def holds_annotations(folder: Path) -> bool:
    """True for a folder that ``read`` takes: one of HMDB51's lists, or Hugging Face's."""
    inner = videofolder.metadata_in(folder)
    if inner and videofolder.is_named_so(Document(inner, roles.is_known)):
        return True
    return hmdb51.fits(Document(folder))


def read(
    path: Path,
    name: str | None,
    root: Path | None,
    columns: Mapping[str, str | Sequence[str] | None] | None,
    classes: Classes,
) -> tuple[Document, Annotations]:
    checks.one_of("format", name, (*FORMATS, None))
    chosen = roles.checked(columns)
    if chosen and name not in (None, "table", "videofolder"):
        raise ValueError(f"format={name!r} has columns of its own. Leave out format= or columns=.")
    known = {column for entry in FORMATS.values() for column in entry.columns}
    known.update(column for names in chosen.values() for column in names)
    document = Document(
        path, lambda key: key in known or roles.is_known(key), root, chosen, classes
    )
    if path.is_dir() and not hmdb51.fits(document) and (inner := videofolder.metadata_in(path)):
        document = replace(document, path=inner)
    if name is None and chosen:
        name = "videofolder" if videofolder.is_named_so(document) else "table"
    if name is None:
        name = next(name for name, entry in FORMATS.items() if entry.fits and entry.fits(document))
    return document, FORMATS[name].read(document)
