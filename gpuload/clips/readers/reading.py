"""The steps from a file to clips: its format, rows, subset, labels and videos."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, get_args

from gpuload._common import checks
from gpuload._common.wording import counted, examples
from gpuload.clips.clip import Clip, require_one_kind
from gpuload.clips.collector import no_collections
from gpuload.clips.readers import formats
from gpuload.clips.readers.labelling import label_rows
from gpuload.clips.readers.rows import At, Row, locate
from gpuload.clips.readers.videos import Finder
from gpuload.labels.classes import Classes, plain_name

Missing = Literal["raise", "skip", "keep"]

_SAME_SUBSET = {"training": "train", "validation": "val", "valid": "val", "testing": "test"}


@no_collections()
def read_file(
    path: str | os.PathLike[str],
    root: str | os.PathLike[str] | None,
    format: str | None,
    subset: str | None,
    columns: Mapping[str, str | Sequence[str] | None] | None,
    given: Classes,
    missing: Missing,
) -> tuple[list[Clip], Classes, list[str]]:
    """Return the clips, their classes, and what to warn of."""
    checks.one_of("missing", missing, get_args(Missing))
    folder = None if root is None else Path(root).expanduser()
    if folder and not folder.is_dir() and (missing != "keep" or folder.exists()):
        error = NotADirectoryError if folder.exists() else FileNotFoundError
        raise error(f"The root {folder} is not a folder. Give the folder that holds the videos.")
    document, annotations = formats.read(Path(path).expanduser(), format, folder, columns, given)
    folder = annotations.root or folder or document.path.parent
    notes: list[str] = []
    with At(document.path) as at:
        rows = _of_subset(annotations.rows, subset, at)
        faults = [f"{locate(row.place)}: {row.fault}" for row in rows if row.fault]
        rows = [row for row in rows if not row.fault]
        if not rows and not annotations.verbatim:
            raise ValueError(f"holds no clips. {examples(faults, between='; ')}".strip())
        labels, classes = label_rows(annotations, rows, given, at, notes)
        finder = Finder(folder, search=annotations.search, verbatim=annotations.verbatim)
        videos: dict[str, tuple[Path, bool]] = {}
        clips = []
        for row, label in zip(rows, labels, strict=True):
            at.place = row.place
            if row.video not in videos:
                videos[row.video] = finder.find(row.video)
            clips.append(_clip(row, videos[row.video][0], label))
        at.place = None
        if annotations.verbatim:
            require_one_kind(clips)

    if faults:
        left_out = f"{counted(len(faults), 'annotation')} that can give no clip"
        notes.append(f"left out {left_out} ({examples(faults, between='; ')}).")
    if finder.doubles:
        notes.append(
            f"found {counted(len(finder.doubles), 'video')} more than once, and took "
            f"{examples(finder.doubles, 1)}. Give a root that holds only those that you want."
        )
    absent = {video: None for video, found in videos.values() if not found}
    if absent and missing != "keep":
        total = len({video for video, _ in videos.values()})
        kept = [clip for clip in clips if clip.path not in absent]
        summary = (
            f"{len(absent):,} of {counted(total, 'video')}, with "
            f"{counted(len(clips) - len(kept), 'clip')}, cannot be found under {folder}: "
            f"{examples([_seen_from(folder, video) for video in absent], 5)}."
        )
        if missing == "raise" or not kept:
            skip = ", or pass missing='skip' to leave them out" if kept else ""
            raise FileNotFoundError(f"{document.path}: {summary} Check root={skip}.")
        notes.append(f"{summary} They are left out.")
        clips = kept
    return clips, classes, [f"{document.path}: {note}" for note in notes]


def _clip(row: Row, path: Path, label: object) -> Clip:
    if row.end_s is not None and row.end_s <= row.start_s:
        raise ValueError(
            f"the end, {row.end_s:.10g} s, is not after the start, {row.start_s:.10g} s. "
            "Correct or remove the row."
        )
    return Clip(path, row.start_s, row.end_s, label, row.meta)


def _seen_from(folder: Path, video: Path) -> str:
    return str(video).removeprefix(f"{folder}{os.sep}")


def _of_subset(rows: list[Row], subset: str | None, at: At) -> list[Row]:
    sizes = Counter([row.subset for row in rows])
    keys = {name: _subset_key(name) for name in sizes if name is not None}
    if keys and None in sizes:
        at.place = next(row.place for row in rows if row.subset is None)
        raise ValueError("is in no subset, but other rows are. Give it one.")
    choices = examples([f"{name!r} ({sizes[name]:,})" for name in sorted(keys)], 12)
    if subset is None:
        if len(set(keys.values())) > 1:
            raise ValueError(f"mixes subsets. Choose one with subset=: {choices}.")
        return rows
    wanted = {name for name, key in keys.items() if key == _subset_key(str(subset))}
    if not wanted:
        way_out = f"It has {choices}." if keys else "It has none, so leave out subset=."
        raise ValueError(f"has no subset {subset!r}. {way_out}")
    return [row for row in rows if row.subset in wanted]


def _subset_key(name: str) -> str:
    key = plain_name(name).lower()
    return _SAME_SUBSET.get(key, key)
