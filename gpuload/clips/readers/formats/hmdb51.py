"""HMDB51: a folder with one list for each class and fold, or one of those lists."""

import re
from pathlib import Path

from gpuload.clips.readers.document import Document
from gpuload.clips.readers.rows import Annotations, At, Row
from gpuload.clips.readers.values import whole
from gpuload.sources.folders import entries

_LIST_NAME = re.compile(r"(.+)_test_split(\d+)\.txt", re.IGNORECASE)
_SUBSETS = ("unused", "train", "test")


def fits(document: Document) -> bool:
    path = document.path
    return bool(_lists(path) if path.is_dir() else _LIST_NAME.fullmatch(path.name))


def read(document: Document) -> Annotations:
    path = document.path
    if path.exists() and not fits(document):
        raise document.error("must be a list named <class>_test_split<fold>.txt, or their folder.")
    folder = path if path.is_dir() else path.parent
    every = _lists(folder)
    files = list(every) if path.is_dir() else [path]
    several_folds = len({every[file][1] for file in files if file in every}) > 1
    rows = []
    for file in files:
        lines = Document(file).lines
        name, fold = every[file]
        with At(file) as at:
            for line in lines:
                at.place = line.number
                if len(line.fields) != 1 or (mark := whole(line.fields[0], "the subset")) > 2:
                    raise ValueError("must be a video and then 1 (train), 2 (test) or 0 (unused).")
                place = f"{file.name}, line {line.number}" if path.is_dir() else line.number
                subset = _SUBSETS[mark] + fold * several_folds
                rows.append(Row(place, f"{name}/{line.path}", label=name, subset=subset))
    names = {} if document.classes else dict(enumerate(sorted({n for n, _ in every.values()})))
    return Annotations(rows, names, search=True, root=document.root or folder)


def _lists(folder: Path) -> dict[Path, tuple[str, str]]:
    """The class and the fold of each list."""
    matches = (_LIST_NAME.fullmatch(entry.name) for entry in entries(folder))
    found: dict[tuple[str, str], Path] = {}
    for match in filter(None, matches):
        if (other := found.setdefault((match[1], match[2]), folder / match[0])).name != match[0]:
            raise ValueError(f"{other} and {match[0]} list the same class and fold. Remove one.")
    return {path: key for key, path in found.items()}
