"""Which entries of a folder count, and which names are those of videos and stills."""

import os

VIDEO_SUFFIXES = (
    *(".3g2", ".3gp", ".asf", ".avi", ".dv", ".f4v", ".flv", ".gif", ".h264", ".h265", ".hevc"),
    *(".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"),
    *(".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
)
STILL_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MEDIA_SUFFIXES = VIDEO_SUFFIXES + STILL_SUFFIXES

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")


def is_stray(name: str) -> bool:
    """True for what a system leaves in a folder, such as ``.DS_Store`` and ``._a.mp4``."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def entries(folder: str | os.PathLike[str]) -> list[os.DirEntry[str]]:
    """In the order of their names. An entry knows its type, so no file is touched."""
    with os.scandir(folder) as listing:
        return sorted((e for e in listing if not is_stray(e.name)), key=lambda entry: entry.name)


def is_folder(entry: os.DirEntry[str]) -> bool:
    """Unlike ``entry.is_dir()``, does not raise for a link that leads to itself."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def plain_folder(folder: str) -> str:
    """``folder`` without ``..``, which after a link does not lead back to where it came from."""
    short = os.path.normpath(folder)
    if ".." not in folder or os.path.realpath(short) == os.path.realpath(folder):
        return short
    return os.path.realpath(folder)
