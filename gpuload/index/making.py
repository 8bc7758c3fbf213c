"""Getting an index for a file that has none under its own name, and readying it for a pack."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpuload._common.watch import Step
from gpuload._common.workers import call_watched
from gpuload.index.build import build_index
from gpuload.index.container import check_frame_size
from gpuload.index.library import Library
from gpuload.index.names import key_as_named
from gpuload.index.packs.loose import loose_index
from gpuload.index.packs.pack import Entry
from gpuload.index.packs.rows import Item, key_of
from gpuload.index.summary import Summary
from gpuload.index.types import VideoIndex
from gpuload.sources.folders import real_path
from gpuload.sources.in_memory import InMemory
from gpuload.sources.locations import Video
from gpuload.sources.versions import Fingerprint, Version

_DECODING_S = 60
"""Between two reads, indexing may decode a long GOP. It gets this much on top of a time-out."""
_NEVER_STORED = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
"""Folders hold these by the 100,000, and looking for an index would add a third to their cost."""

_log = logging.getLogger("gpuload")


@dataclass(frozen=True, slots=True)
class Made:
    fingerprint: Fingerprint
    summary: Summary
    index: VideoIndex | None
    entry: Entry | None = None
    """It stands in place of the index, if that turned out to be stored under the real path."""
    item: Item | None = None
    alias: tuple[int, int] | None = None


def may_be_stored(video: Video) -> bool:
    if isinstance(video.path, InMemory):
        return False
    return video.frame_rate is not None or not video.path.name.lower().endswith(_NEVER_STORED)


def build(video: Video, max_frame_pixels: int) -> tuple[VideoIndex, Summary]:
    def watched() -> VideoIndex:
        with Step("indexing", video.path, _DECODING_S):
            return build_index(video.path, max_frame_pixels, video.frame_rate)

    index = call_watched(watched)  # In the main thread, Ctrl-C could leave a short index.
    return index, Summary.of(index)


def make(library: Library, video: Video, version: Version, max_frame_pixels: int) -> Made:
    """Only here are links followed, which takes a ``stat`` for each name in the path."""
    real = real_path(video.path)
    key = key_of(real, video.frame_rate)
    if (name := key_as_named(video)) != key and (entry := library.shelf.find(key, version)):
        return Made(version.fingerprint, entry.summary, None, entry, alias=(name, key))
    if index := loose_index(library.directory, real, video, version):
        check_frame_size(index.stream.height, index.stream.width, max_frame_pixels)
        return for_a_pack(index, Summary.of(index), version, bool(index.damaged_packets), real)
    made = for_a_pack(*build(video, max_frame_pixels), version, real=real)
    earlier = (row for _, row in library.shelf.tables.entries(key))
    if any(row.revision and row.version.fingerprint == made.fingerprint for row in earlier):
        warn_of_lost_damage(video)
    return made


def for_a_pack(
    index: VideoIndex, summary: Summary, version: Version, revision: int = 0, real: str = ""
) -> Made:
    """``version`` is from before the file was read, so that a change meanwhile is noticed."""
    made = Made(index.fingerprint, summary, index)
    if index.stream.still:  # It is as quick to build again as to load.
        return made
    name, key = key_as_named(index.video), key_of(real or real_path(index.path), index.frame_rate)
    item = Item.of(key, index, summary, version.changed_ns, revision)
    return replace(made, item=item, alias=None if name == key else (name, key))


def save(library: Library, made: Sequence[Made]) -> bool:
    """Return whether there was anything to write, and it has been written."""
    items = [own.item for own in made if own.item]
    aliases = dict(own.alias for own in made if own.alias)
    return bool(items or aliases) and library.save(items, aliases)


def warn_of_lost_damage(video: Video) -> None:
    _log.warning(
        "gpuload had to index %s again, and so no longer knows where it is damaged. "
        "Run `gpuload inspect --decode` on it again.",
        f"{video.path}",
    )
