"""Indexing a folder or archive of numbered pictures as one video. Only the first is opened."""

from dataclasses import replace

from gpuload._common.errors import BadVideoError, StorageError, naming_picture
from gpuload.index.numbering import is_frame, numbered_pictures
from gpuload.index.stills import index_still
from gpuload.index.types import (
    PICTURES_DECODER,
    PictureNames,
    Pictures,
    VideoIndex,
    index_of_pictures,
)
from gpuload.sources.archives.formats import SUFFIX, is_archive_name
from gpuload.sources.files import open_source, version_of
from gpuload.sources.folders import FolderEntry, is_folder, is_stray, scan
from gpuload.sources.listed import ListedEntry
from gpuload.sources.locations import Location, Url
from gpuload.sources.remote.listings import version_of_listing
from gpuload.sources.versions import Version

_MOST_WRAPPERS = 8


def index_pictures(folder: Location, frame_rate: float) -> VideoIndex:
    if isinstance(folder, Url) and not SUFFIX.search(folder.key):  # One listing gives both.
        listed = _listing(folder)
        version = version_of_listing(own for own in listed if isinstance(own, ListedEntry))
    else:  # The version comes first, so that a change meanwhile is noticed.
        version, listed = version_of(folder), _listing(folder)
    names = _names(folder, listed)
    first = folder / names.name(0)
    with naming_picture(names.name(0)), open_source(first) as file:
        still = index_still(first, file, file.version().fingerprint)
        if still is None:
            raise BadVideoError("is not a single picture. Replace it.")
    stream = replace(still.stream, decoder=PICTURES_DECODER)
    pictures = Pictures(names, int(still.sizes[0]))
    return index_of_pictures(folder, version.fingerprint, stream, pictures, frame_rate)


def version_of_pictures(folder: Location | str) -> Version:
    """Return the version under which a folder's index is stored.

    Extracting the frames again, perhaps at another size, leaves a local folder's own times as they
    were. So those of one picture count too: whichever the system lists first.
    """
    version = version_of(folder)
    if isinstance(folder, Url) or SUFFIX.search(str(folder)):
        return version
    try:
        picture = next((str(own.path) for own in scan(folder) if is_frame(own.name)), None)
        changed_ns = version_of(picture).changed_ns if picture else 0
    except StorageError:
        raise
    except OSError:  # Indexing or reading it will say what is wrong.
        return version
    return version._replace(changed_ns=max(version.changed_ns, changed_ns))


def picture_names(folder: Location) -> PictureNames:
    return _names(folder, _listing(folder))


def _listing(folder: Location) -> list[FolderEntry]:
    try:
        return list(scan(folder))
    except NotADirectoryError:
        raise BadVideoError(
            "has a frame_rate, but is not a folder or archive of pictures. "
            "A video file has its own times, so give it no rate."
        ) from None


def _names(folder: Location, listed: list[FolderEntry]) -> PictureNames:
    """An archive that was made of the pictures' folder has them inside that, and will do too."""
    inner = ""
    while True:
        listed = [entry for entry in listed if not is_stray(entry.name)]
        if names := numbered_pictures(entry.name for entry in listed):
            return names._replace(prefix=inner + names.prefix)
        folders = sorted(entry.name for entry in listed if is_folder(entry))
        if len(folders) != 1 or not is_archive_name(folder) or inner.count("/") == _MOST_WRAPPERS:
            break
        inner += f"{folders[0]}/"
        listed = _listing(folder / inner)
    advice = f"Name a folder in it, such as {inner}{folders[0]}" if folders else "Check the path"
    raise BadVideoError(f"holds no numbered pictures, such as 00001.jpg. {advice}.")
