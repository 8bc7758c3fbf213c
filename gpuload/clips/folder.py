"""Finding videos, and their classes, in a folder."""

import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial

from gpuload._common.messages import Message
from gpuload.clips.clip import Clip, checked_frame_rate
from gpuload.clips.picture_folders import both_hold_pictures, is_numbered_picture, picture_folders
from gpuload.clips.suffixes import MEDIA_SUFFIXES, VIDEO_SUFFIXES
from gpuload.labels.classes import Classes, Names, count, ordered, plain_name
from gpuload.labels.heads import by_head, describe_heads
from gpuload.sources.archives.formats import is_archive_name
from gpuload.sources.folders import FolderEntry, entries, exists, is_folder, real_path
from gpuload.sources.locations import Location
from gpuload.sources.side_by_side import ask_each

_SUBSET = re.compile(r"(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval)(_?set)?", re.IGNORECASE)


def read_folder(
    root: Location, images: bool, given: Classes, frame_rate: float | None = None
) -> tuple[list[Clip], Classes]:
    """Return one clip for each video under ``root``, and the class names by id."""
    if not is_folder(root):
        error = NotADirectoryError if exists(root) else FileNotFoundError
        raise error(f"{root} is not a folder. Give the folder that holds the class folders.")
    suffixes = MEDIA_SUFFIXES if images else VIDEO_SUFFIXES
    listed = entries(root)
    names = [entry.name for entry in listed if is_folder(entry)]
    if frame_rate is None:
        loose = [root / entry.name for entry in listed if _is_video(entry, suffixes)]
        videos = _videos_by_class(root, names, partial(_videos_under, suffixes=suffixes))
    else:
        frame_rate = checked_frame_rate(frame_rate)
        if images:
            template = "With {@frame_rate}, pictures are frames. Leave out {images=True}."
            raise ValueError(Message(template))
        videos = _videos_by_class(root, names, picture_folders)
        loose = _unlabelled_pictures(root, listed, videos)
    first = next((paths[0] for paths in videos.values() if paths), None)
    if first and loose:
        raise ValueError(
            f"{loose[0]} is in no class folder, but {first} is. "
            "Move every video into a class folder, or none."
        )
    if loose:
        return [Clip(path, frame_rate=frame_rate) for path in loose], given
    if not first:
        hint = "" if images else Message(" For still pictures, pass {images=True}.")
        cause = f"{root} holds no videos. Looked for {', '.join(suffixes)}."
        if not images and _has_frames(root):
            hint = Message("{hint} For folders of frames, pass {frame_rate=}.", hint=hint)
        raise ValueError(Message.joined("", [cause, hint]))
    used = [name for name, paths in videos.items() if paths]
    if not given and all(map(_SUBSET.fullmatch, used)):
        warnings.warn(
            f"{root}: its classes are {', '.join(used)}, which look like subsets. "
            f"If they are, give one of them, such as {root / used[0]}.",
            stacklevel=3,
        )
    elif not given and is_archive_name(root) and _is_wrapper(videos):
        warnings.warn(
            f"{root}: its only class is {used[0]}, which has folders of its own. "
            f"If those are the classes, give {root / used[0]}.",
            stacklevel=3,
        )
    if given:
        ids = {name: _given_id(root / name, given) for name in used}
    else:  # An empty class keeps its id, so that a split that lacks a class agrees with the others.
        ids = _class_ids(list(videos), used)
    clips = [
        Clip(path, label=ids[name], frame_rate=frame_rate)
        for name, paths in videos.items()
        for path in paths
    ]
    return clips, ordered({None: {n: name for name, n in ids.items()} | given})


def _videos_by_class(
    root: Location, names: list[str], under: Callable[[Location, list[str]], Iterator[Location]]
) -> dict[str, list[Location]]:
    parents = [real_path(root)]
    found = ask_each(lambda folder: list(under(folder, parents)), [root / name for name in names])
    return dict(zip(names, found, strict=True))


def _has_frames(root: Location) -> bool:
    try:
        return any(picture_folders(root, []))
    except ValueError:  # They lie at two levels.
        return True


def _is_wrapper(videos: dict[str, list[Location]]) -> bool:
    """An archive is mostly made of one folder, in which the class folders lie."""
    (name, paths), *others = videos.items()
    return not others and any(path.parent.name != name for path in paths)


def _unlabelled_pictures(
    root: Location, listed: list[FolderEntry], videos: dict[str, list[Location]]
) -> list[Location]:
    """Return the videos that are in no class folder, and take them out of ``videos``."""
    if picture := next((entry.name for entry in listed if is_numbered_picture(entry.name)), None):
        if inner := next((paths[0] for paths in videos.values() if paths), None):
            raise both_hold_pictures(root, picture, inner)
        return [root]
    if not any(videos.values()):
        raise ValueError(
            f"{root} holds no folders of numbered pictures, such as class/video/00001.jpg. "
            "Archives in it are not looked into: name them in a list of clips."
        )
    return [videos.pop(name)[0] for name, own in list(videos.items()) if own == [root / name]]


def _class_ids(names: list[str], used: list[str]) -> dict[str, int]:
    """If the folders with videos are all numbered, those are the ids. Else ids follow the names."""
    numbers = {name: int(name) for name in names if name.isascii() and name.isdigit()}
    if numbers.keys() >= set(used) and len(set(numbers.values())) == len(numbers):
        return numbers
    return {name: number for number, name in enumerate(names)}


def _given_id(folder: Location, given: Names) -> int:
    if None not in by_head(given):
        template = "{classes=} has {heads}, but a folder is a single label."
        raise ValueError(Message(template, heads=describe_heads(by_head(given))))
    name = folder.name
    ids = [number for number, known in given.items() if plain_name(known) == plain_name(name)]
    if not ids and name.isascii() and name.isdigit() and int(name) < count(given):
        return int(name)
    if len(ids) != 1:
        template = (
            "{folder}: {classes=} has {count} classes named {name!r}. "
            "Rename the folder, or name it once in {classes=}."
        )
        raise ValueError(Message(template, folder=folder, count=len(ids) or "no", name=name))
    return ids[0]


def _is_video(entry: FolderEntry, suffixes: tuple[str, ...]) -> bool:
    # A broken link counts too, so that the loader reports it and it is not silently left out.
    return entry.name.lower().endswith(suffixes) and not is_folder(entry)


def _videos_under(
    folder: Location, parents: list[str], suffixes: tuple[str, ...]
) -> Iterator[Location]:
    real = real_path(folder)
    if real in parents:  # This is a link back up the tree.
        return
    for entry in entries(folder):
        if _is_video(entry, suffixes):
            yield folder / entry.name
        elif is_folder(entry):
            yield from _videos_under(folder / entry.name, [*parents, real], suffixes)
