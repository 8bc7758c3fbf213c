"""Hugging Face's ``metadata.csv`` and ``metadata.jsonl``: whole videos, beside the file."""

from gpuload.clips.readers import roles
from gpuload.clips.readers.annotations import Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.formats import table
from gpuload.clips.readers.places import Locator
from gpuload.clips.readers.videos import VideoFinder
from gpuload.sources.folders import is_file, is_inside
from gpuload.sources.locations import Location, is_url

_NAMES = ("metadata.csv", "metadata.jsonl")


def metadata_in(folder: Location) -> Location | None:
    found = [folder / name for name in _NAMES if is_file(folder / name)]
    if len(found) > 1:
        raise ValueError(f"{folder} holds both {' and '.join(_NAMES)}. Give one of the files.")
    return found[0] if found else None


def is_metadata(document: Document) -> bool:
    return document.path.name.lower() in _NAMES and bool(_path_columns(document))


def fits(document: Document) -> bool:
    if not is_metadata(document):
        return False
    columns = document.table.columns
    if times := roles.matching(columns, "start") + roles.matching(columns, "end"):
        raise document.error(
            "has {times}, which Hugging Face does not cut by. Give {format='table'} "
            "to cut the clips by them, or {format='videofolder'} for whole videos.",
            times=" and ".join(times),
        )
    return True


def read(document: Document) -> Contents:
    fixed: roles.Roles = {}
    if not {"start", "end", "duration"} & document.columns.keys():
        fixed = {"start": [], "end": []}
    if "path" not in document.columns:
        paths = _path_columns(document) or ["file_name"]
        if len(paths) > 1:
            raise roles.ask_for(document.table, "has several videos to a row", "path", paths[0])
        fixed["path"] = paths
    contents = table.read(document, fixed)
    # Paths start at the file's own folder, such as train/, even if the root is the one above.
    home = document.path.parent
    if document.root and is_inside(home, document.root):
        names = dict.fromkeys(each.video.replace("\\", "/") for each in contents.annotations)
        relative = [name for name in names if not is_url(name)]
        finder = VideoFinder(home, relative, document.url_rule, "keep", search=False, verbatim=True)
        with Locator(document.path):
            if any(finder.find(name) not in finder.absent for name in relative):
                contents.root = home
    return contents


def _path_columns(document: Document) -> list[str]:
    columns = document.table.columns
    if "file_name" in columns:
        return ["file_name"]
    return [name for name in columns if name.endswith(("_file_name", "file_names"))]
