"""Knowing an archive by its name, and its format by its first bytes."""

import os
import re
from collections.abc import Iterator

from gpuload._common.errors import BadVideoError
from gpuload.sources.archives import tars, zips
from gpuload.sources.archives.types import ArchiveError, Found
from gpuload.sources.archives.window import Window
from gpuload.sources.local_files import LocalFile
from gpuload.sources.locations import AnyLocation, Location, Url
from gpuload.sources.ranged_files import RangedFile

SUFFIX = re.compile(
    r"\.(?i:tar(?:\.(?:gz|bz2|xz|zst|lz4))?|zip|tgz|tbz2?|txz|tzst|rar|7z)(?=/|\Z)", re.ASCII
)
"""Those that cannot be read are here too, so that they are refused with advice."""

_COMPRESSORS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
}
_OTHER_ARCHIVES = {b"Rar!\x1a\x07": "RAR", b"7z\xbc\xaf\x27\x1c": "7-Zip"}


def is_archive_name(place: AnyLocation) -> bool:
    name = (place.key if isinstance(place, Url) else os.fspath(place)).rstrip("/")
    return any(found.end() == len(name) for found in SUFFIX.finditer(name))


def require_no_archive(path: Location, file: LocalFile | RangedFile) -> None:
    """FFmpeg would search an archive for what looks like video, and might find some."""
    if not is_archive_name(path):
        return
    position, start = file.tell(), file.read_at(0, tars.BLOCK)
    file.seek(position)
    if tars.is_header(start) or start.startswith((zips.MAGIC, *_COMPRESSORS, *_OTHER_ARCHIVES)):
        raise BadVideoError(
            f"is an archive. Name a video in it, as in {path.name}/a.mp4, use "
            "ClipSet.from_folder(), or give a frame_rate for pictures."
        )


def walk(window: Window, name: str) -> Iterator[Found]:
    """Go through an archive's members. The text of an error is to follow the archive's name."""
    start = window.read(0, tars.BLOCK)
    if tars.is_header(start):
        return tars.walk_tar(window)
    for magic, tool in _COMPRESSORS.items():
        if start.startswith(magic):
            raise ArchiveError(
                f"is compressed as a whole with {tool}, so a clip cannot be read without all that "
                f"lies before it. Make it a plain tar with `{tool} -dc < OLD > NEW.tar`. Videos "
                "and JPEGs take hardly more room in one."
            )
    for magic, kind in _OTHER_ARCHIVES.items():
        if start.startswith(magic):
            raise ArchiveError(f"is a {kind} archive. Unpack it, or pack it again as a tar or zip.")
    if start.startswith(zips.MAGIC[:2]) or name.lower().endswith(".zip"):
        return zips.walk_zip(window)
    if not any(start):
        return tars.walk_tar(window)
    raise ArchiveError("is neither a tar nor a zip. Download or make it again.")
