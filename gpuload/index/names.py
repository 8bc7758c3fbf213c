"""What a video is looked up by. Nothing is asked of the storage, and no ``Path`` is made."""

import posixpath
from pathlib import Path

from gpuload.index.packs.rows import key_of
from gpuload.sources.folders import real_path
from gpuload.sources.locations import Location, Url, Video

Name = str | Url
"""A URL, or the text of an absolute path."""


def absolute_name(path: Location, working_directory: Path | None = None) -> Name:
    """A relative path needs the directory."""
    if isinstance(path, Url):
        return path
    if working_directory is None or path.is_absolute():
        return str(path)
    is_plain = path.name and working_directory.name and working_directory.root == "/"
    return f"{working_directory}/{path}" if is_plain else str(working_directory / path)


def key_of_name(name: Name, frame_rate: float | None) -> int:
    """A URL's key is the same under a new signature."""
    return key_of(real_path(name) if isinstance(name, Url) else name, frame_rate)


def key_as_named(video: Video) -> int:
    return key_of_name(absolute_name(video.path), video.frame_rate)


def steps_of(name: Name) -> list[str]:
    """Return the names of the folders that lead to a file, and its own. A host is not one."""
    text = f"/{name.key}" if isinstance(name, Url) else name.replace("\\", "/")
    return (posixpath.normpath(text) if ".." in text else text).rstrip("/").split("/")
