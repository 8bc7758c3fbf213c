"""Finding videos, and their classes, in a folder."""

from collections.abc import Iterator
from pathlib import Path

from gpuload.clips.clip import Clip

_SUFFIXES = (
    *(".3gp", ".avi", ".flv", ".gif", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mkv"),
    *(".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".ts", ".webm", ".wmv"),
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")


def read_folder(root: Path) -> tuple[list[Clip], dict[int, str]]:
    """Return one clip for each video under ``root``, and the class names by id."""
    if not root.is_dir():
        error = NotADirectoryError if root.exists() else FileNotFoundError
        raise error(f"{root} is not a folder. Give the folder that holds the class folders.")
    entries = _entries(root)
    loose = [path for path in entries if _is_video(path)]
    folders = [path for path in entries if path.is_dir()]
    # An empty class keeps its id, so that a split that lacks a class agrees with the others.
    ids = _class_ids([folder.name for folder in folders])
    clips = [
        Clip(path, label=label)
        for label, folder in zip(ids, folders, strict=True)
        for path in _videos_under(folder, (root.resolve(),))
    ]
    if clips and loose:
        raise ValueError(
            f"{loose[0]} is in no class folder, but {clips[0].path} is. "
            "Move every video into a class folder, or none."
        )
    if loose:
        return [Clip(path) for path in loose], {}
    if not clips:
        raise ValueError(f"{root} holds no videos. Looked for {', '.join(_SUFFIXES)}.")
    return clips, dict(sorted(zip(ids, (folder.name for folder in folders), strict=True)))


def _class_ids(names: list[str]) -> list[int]:
    """Names that are all numbers are the ids. Otherwise ids follow the sorted names."""
    numbers = [int(name) for name in names if name.isascii() and name.isdigit()]
    return numbers if len(set(numbers)) == len(names) else list(range(len(names)))


def _entries(folder: Path) -> list[Path]:
    names = sorted(path.name for path in folder.iterdir())
    return [folder / name for name in names if name[0] != "." and name not in _SYSTEM_FOLDERS]


def _is_video(path: Path) -> bool:
    # Not is_file(): a broken link must be reported by the loader, not left out.
    return path.suffix.lower() in _SUFFIXES and not path.is_dir()


def _videos_under(folder: Path, parents: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if real in parents:  # A link back up the tree.
        return
    for path in _entries(folder):
        if _is_video(path):
            yield path
        elif path.is_dir():
            yield from _videos_under(path, (*parents, real))
