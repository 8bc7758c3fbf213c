"""HMDB51: a folder with one list for each class and fold, or one of those lists."""

import re
from pathlib import Path

from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.lists import Line
from gpuload.clips.readers.values import to_whole
from gpuload.sources.folders import entries, exists, is_folder

_LIST_NAME = re.compile(r"(.+)_test_split(\d+)\.txt", re.IGNORECASE)
_SUBSETS = ("unused", "train", "test")


def fits(document: Document) -> bool:
    path = document.path
    return bool(_lists(path) if is_folder(path) else _LIST_NAME.fullmatch(path.name))


def read(document: Document) -> Contents:
    path = document.path
    if exists(path) and not fits(document):
        raise document.error("must be a list named <class>_test_split<fold>.txt, or their folder.")
    folder = path if is_folder(path) else path.parent
    lists = _lists(folder)
    has_several_folds = folder == path and len({fold for _, fold in lists.values()}) > 1
    annotations = []
    for file in lists if folder == path else [path]:
        for line, subset in Document(file, document.encoding).map_lines(_with_subset):
            name, fold = lists[file]
            place = f"{file.name}, line {line.number}" if folder == path else line.number
            subset += fold if has_several_folds else ""
            annotations.append(Annotation(place, f"{name}/{line.path}", label=name, subset=subset))
    names = {} if document.classes else dict(enumerate(sorted({n for n, _ in lists.values()})))
    return Contents(annotations, names, search=True, root=document.root or folder)


def _with_subset(line: Line) -> tuple[Line, str]:
    if len(line.fields) != 1 or (mark := to_whole(line.fields[0], "the subset")) > 2:
        raise ValueError("must be a video and then 1 (train), 2 (test) or 0 (unused).")
    return line, _SUBSETS[mark]


def _lists(folder: Path) -> dict[Path, tuple[str, str]]:
    """Return the class and the fold of each list."""
    found: dict[tuple[str, str], Path] = {}
    for entry in entries(folder):
        if match := _LIST_NAME.fullmatch(entry.name):
            path = found.setdefault((match[1], match[2]), folder / entry.name)
            if path.name != entry.name:
                raise ValueError(f"{path} and {match[0]} list the same class and fold. Remove one.")
    return {path: key for key, path in found.items()}
