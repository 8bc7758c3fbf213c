"""Hugging Face's ``metadata.csv`` and ``metadata.jsonl``: whole videos, beside the file."""

from pathlib import Path

from gpuload.clips.readers import roles
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.formats import table
from gpuload.clips.readers.rows import Annotations
from gpuload.clips.readers.videos import Finder

_NAMES = ("metadata.csv", "metadata.jsonl")


def metadata_in(folder: Path) -> Path | None:
    found = [folder / name for name in _NAMES if (folder / name).is_file()]
    if len(found) > 1:
        raise ValueError(f"{folder} holds both {' and '.join(_NAMES)}. Give one of the files.")
    return found[0] if found else None


def is_named_so(document: Document) -> bool:
    return document.path.name.lower() in _NAMES and bool(_path_columns(document))


def fits(document: Document) -> bool:
    if not is_named_so(document):
        return False
    if times := [c for r in ("start", "end") for c in roles.matching(document.table.columns, r)]:
        raise document.error(
            f"has {' and '.join(times)}, which Hugging Face does not cut by. Give format='table' "
            "to cut the clips by them, or format='videofolder' for whole videos."
        )
    return True


def read(document: Document) -> Annotations:
    fixed: roles.Roles = {}
    if not {"start", "end", "duration"} & document.columns.keys():
        fixed = {"start": [], "end": []}
    if "path" not in document.columns:
        paths = _path_columns(document) or ["file_name"]
        if len(paths) > 1:
            choice = f"Choose with columns={{'path': {paths[0]!r}}}."
            raise document.table.error(f"has several videos to a row. {choice}")
        fixed["path"] = paths
    annotations = table.read(document, fixed)
    # Paths start at the file's own folder, such as train/, even if the root is the one above.
    home = document.path.parent
    if document.root and home.resolve().is_relative_to(document.root.resolve()):
        finder = Finder(home, search=False, verbatim=True)
        if any(finder.find(row.video.replace("\\", "/"))[1] for row in annotations.rows):
            annotations.root = home
    return annotations


def _path_columns(document: Document) -> list[str]:
    columns = document.table.columns
    if "file_name" in columns:
        return ["file_name"]
    return [name for name in columns if name.endswith(("_file_name", "file_names"))]
