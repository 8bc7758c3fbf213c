"""HMDB51: a folder with one list for each class and fold, or one of those lists."""

import re
from contextlib import suppress

from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.lists import Line
from gpuload.clips.readers.values import to_whole
from gpuload.sources.folders import entries, exists
from gpuload.sources.locations import Location
from gpuload.sources.side_by_side import ask_each

_LIST_NAME = re.compile(r"(.+)_test_split(\d+)\.txt", re.IGNORECASE)
_SUBSETS = ("unused", "train", "test")


def fits(document: Document) -> bool:
    path = document.path
    return bool(_lists(path) if document.is_folder else _LIST_NAME.fullmatch(path.name))


def read(document: Document) -> Contents:
    path = document.path
    if exists(path) and not fits(document):
        raise document.error("must be a list named <class>_test_split<fold>.txt, or their folder.")
    is_whole = document.is_folder
    folder = path if is_whole else path.parent
    files = [folder / name for name in _lists(folder)] if is_whole else [path]
    rows = ask_each(lambda file: Document(file, document.encoding).map_lines(_row), files)
    lists = _lists(folder) if is_whole else _lists_beside(document)
    has_several_folds = is_whole and len({fold for _, fold in lists.values()}) > 1
    annotations = []
    for file, own in zip(files, rows, strict=True):
        for line, subset in own:
            name, fold = lists[file.name]
            place = f"{file.name}, line {line.number}" if is_whole else line.number
            subset += fold if has_several_folds else ""
            annotations.append(Annotation(place, f"{name}/{line.path}", label=name, subset=subset))
    names = {} if document.classes else dict(enumerate(sorted({n for n, _ in lists.values()})))
    return Contents(annotations, names, search=True, root=document.root or folder)


def _row(line: Line) -> tuple[Line, str]:
    if len(line.fields) != 1 or (mark := to_whole(line.fields[0], "the subset")) > 2:
        raise ValueError("must be a video and then 1 (train), 2 (test) or 0 (unused).")
    return line, _SUBSETS[mark]


def _lists(folder: Location) -> dict[str, tuple[str, str]]:
    """Return the class and the fold of each list, by its name."""
    found: dict[tuple[str, str], str] = {}
    for entry in entries(folder):
        if match := _LIST_NAME.fullmatch(entry.name):
            name = found.setdefault((match[1], match[2]), entry.name)
            if name != entry.name:
                raise ValueError(
                    f"{folder / name} and {match[0]} list the same class and fold. Remove one."
                )
    return {name: key for key, name in found.items()}


def _lists_beside(document: Document) -> dict[str, tuple[str, str]]:
    """The other lists' names give the class ids, unless the user does."""
    path = document.path
    if document.classes and (match := _LIST_NAME.fullmatch(path.name)):
        return {path.name: (match[1], match[2])}
    with suppress(FileNotFoundError):
        if path.name in (lists := _lists(path.parent)):
            return lists
    raise document.error("needs a listing of its folder, or {classes=}, for its class id.")
