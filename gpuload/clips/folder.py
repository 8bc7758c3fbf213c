"""Finding videos, and their classes, in a folder."""

import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from gpuload.clips.clip import Clip
from gpuload.clips.suffixes import MEDIA_SUFFIXES, VIDEO_SUFFIXES
from gpuload.labels.classes import Classes, Names, count, plain_name
from gpuload.labels.heads import by_head, describe_heads
from gpuload.sources.folders import entries, is_folder

_SUBSET = re.compile(r"(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval)(_?set)?", re.IGNORECASE)


def read_folder(root: Path, images: bool, given: Classes) -> tuple[list[Clip], Classes]:
    """Return one clip for each video under ``root``, and the class names by id."""
    if not root.is_dir():
        error = NotADirectoryError if root.exists() else FileNotFoundError
        raise error(f"{root} is not a folder. Give the folder that holds the class folders.")
    suffixes = MEDIA_SUFFIXES if images else VIDEO_SUFFIXES
    listed = entries(root)
    loose = [root / entry.name for entry in listed if _is_video(entry, suffixes)]
    videos = {
        entry.name: list(_videos_under(root / entry.name, suffixes, (root.resolve(),)))
        for entry in listed
        if is_folder(entry)
    }
    first = next((paths[0] for paths in videos.values() if paths), None)
    if first and loose:
        raise ValueError(
            f"{loose[0]} is in no class folder, but {first} is. "
            "Move every video into a class folder, or none."
        )
    if loose:
        return [Clip(path) for path in loose], given
    if not first:
        hint = "" if images else " For still pictures, pass images=True."
        raise ValueError(f"{root} holds no videos. Looked for {', '.join(suffixes)}.{hint}")
    used = [name for name, paths in videos.items() if paths]
    if not given and all(map(_SUBSET.fullmatch, used)):
        warnings.warn(
            f"{root}: its classes are {', '.join(used)}, which look like subsets. "
            f"If they are, give one of them, such as {root / used[0]}.",
            stacklevel=3,
        )
    if given:
        ids = {name: _given_id(root / name, given) for name in used}
    else:  # An empty class keeps its id, so that a split that lacks a class agrees with the others.
        ids = _class_ids(list(videos), used)
    clips = [Clip(path, label=ids[name]) for name, paths in videos.items() for path in paths]
    return clips, dict(sorted(({n: name for name, n in ids.items()} | given).items()))


def _class_ids(names: list[str], used: list[str]) -> dict[str, int]:
    """If the folders with videos are all numbered, those are the ids. Else ids follow the names."""
    numbers = {name: int(name) for name in names if name.isascii() and name.isdigit()}
    if numbers.keys() >= set(used) and len(set(numbers.values())) == len(numbers):
        return numbers
    return {name: number for number, name in enumerate(names)}


def _given_id(folder: Path, given: Names) -> int:
    if None not in (heads := by_head(given)):
        raise ValueError(f"classes= has {describe_heads(heads)}, but a folder is a single label.")
    name = folder.name
    ids = [number for number, known in given.items() if plain_name(known) == plain_name(name)]
    if not ids and name.isascii() and name.isdigit() and int(name) < count(given):
        return int(name)
    if len(ids) != 1:
        raise ValueError(
            f"{folder}: classes= has {len(ids) or 'no'} classes named {name!r}. "
            "Rename the folder, or name it once in classes=."
        )
    return ids[0]


def _is_video(entry: os.DirEntry[str], suffixes: tuple[str, ...]) -> bool:
    # Not is_file(): a broken link must be reported by the loader, not left out.
    return entry.name.lower().endswith(suffixes) and not is_folder(entry)


def _videos_under(
    folder: Path, suffixes: tuple[str, ...], parents: tuple[Path, ...]
) -> Iterator[Path]:
    real = folder.resolve()
    if real in parents:  # A link back up the tree.
        return
    for entry in entries(folder):
        if _is_video(entry, suffixes):
            yield folder / entry.name
        elif is_folder(entry):
            yield from _videos_under(folder / entry.name, suffixes, (*parents, real))
