"""Indexing a folder or archive of numbered pictures as one video. Only the first is opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gpuload._common.errors import BadVideoError
from gpuload.index.numbering import numbered_pictures
from gpuload.index.stills import index_still
from gpuload.index.types import PICTURES_DECODER, Pictures, VideoIndex, index_of_pictures
from gpuload.sources.files import open_source, version_of
from gpuload.sources.folders import is_stray, scan
from gpuload.sources.locations import Location


def index_pictures(folder: Location, frame_rate: float) -> VideoIndex:
    fingerprint = version_of(folder).fingerprint  # First, so that a change meanwhile is noticed.
    try:
        names = numbered_pictures(entry.name for entry in scan(folder) if not is_stray(entry.name))
    except NotADirectoryError:
        raise BadVideoError(
            "has a frame_rate, but is not a folder or archive of pictures. "
            "A video file has its own times, so give it no rate."
        ) from None
    if names is None:
        raise BadVideoError("holds no numbered pictures, such as 00001.jpg. Check the path.")
    first = folder / names.name(0)
    with naming_picture(names.name(0)), open_source(first) as file:
        still = index_still(first, file, file.version().fingerprint)
        if still is None:
            raise BadVideoError("is not a single picture. Replace it.")
    stream = replace(still.stream, decoder=PICTURES_DECODER)
    pictures = Pictures(names, still.fingerprint)
    return index_of_pictures(folder, fingerprint, stream, pictures, frame_rate)


@contextmanager
def naming_picture(name: str) -> Iterator[None]:
    """An error names the clip, which is the whole folder, so this adds which picture it was."""
    try:
        yield
    except BadVideoError as error:
        raise BadVideoError(f"{name}: {error}") from error
