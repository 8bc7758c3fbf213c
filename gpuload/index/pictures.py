"""Indexing a folder or archive of numbered pictures as one video. Only the first is opened."""

from dataclasses import replace

from gpuload._common.errors import BadVideoError, naming_picture
from gpuload.index.numbering import numbered_pictures
from gpuload.index.stills import index_still
from gpuload.index.types import (
    PICTURES_DECODER,
    PictureNames,
    Pictures,
    VideoIndex,
    index_of_pictures,
)
from gpuload.sources.archives.formats import is_archive_name
from gpuload.sources.files import open_source, version_of
from gpuload.sources.folders import is_folder, is_stray, scan
from gpuload.sources.locations import Location

_MOST_WRAPPERS = 8


def index_pictures(folder: Location, frame_rate: float) -> VideoIndex:
    fingerprint = version_of(folder).fingerprint  # First, so that a change meanwhile is noticed.
    names = picture_names(folder)
    first = folder / names.name(0)
    with naming_picture(names.name(0)), open_source(first) as file:
        still = index_still(first, file, file.version().fingerprint)
        if still is None:
            raise BadVideoError("is not a single picture. Replace it.")
    stream = replace(still.stream, decoder=PICTURES_DECODER)
    pictures = Pictures(names, still.fingerprint)
    return index_of_pictures(folder, fingerprint, stream, pictures, frame_rate)


def picture_names(folder: Location) -> PictureNames:
    """An archive that was made of the pictures' folder has them inside that, and will do too."""
    inner = ""
    for _ in range(_MOST_WRAPPERS):
        try:
            listed = [e for e in scan(folder / inner if inner else folder) if not is_stray(e.name)]
        except NotADirectoryError:
            raise BadVideoError(
                "has a frame_rate, but is not a folder or archive of pictures. "
                "A video file has its own times, so give it no rate."
            ) from None
        if names := numbered_pictures(entry.name for entry in listed):
            return names._replace(prefix=inner + names.prefix)
        folders = sorted(entry.name for entry in listed if is_folder(entry))
        if len(folders) != 1 or not is_archive_name(folder):
            break
        inner += f"{folders[0]}/"
    advice = f"Name a folder in it, such as {inner}{folders[0]}" if folders else "Check the path"
    raise BadVideoError(f"holds no numbered pictures, such as 00001.jpg. {advice}.")
