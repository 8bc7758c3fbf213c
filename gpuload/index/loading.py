"""Getting one video's index out of a library, whatever has become of its pack."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from gpuload._common.errors import ChangedFileError
from gpuload.index import making
from gpuload.index.library import Library
from gpuload.index.making import Made
from gpuload.index.packs import tidying
from gpuload.index.packs.pack import Entry
from gpuload.index.packs.paged import PageMemory, paged_index
from gpuload.index.packs.records import SpoiltError
from gpuload.index.packs.shipped import sample_of
from gpuload.index.summary import Summary
from gpuload.index.types import VideoIndex
from gpuload.sources.locations import Video
from gpuload.sources.versions import CHANGED, Version

_TRIES = 3
"""The pack into which another process has merged an index may itself be merged by then."""

Loaded = tuple[VideoIndex, Summary, bool]
"""The last says whether the index is on disk."""


class Loading:
    """Threads may share it. ``forget`` is told of a paged index that has lost its pack."""

    def __init__(
        self, library: Library, max_frame_pixels: int, forget: Callable[[Video], object]
    ) -> None:
        self.library = library
        self._max_frame_pixels, self._forget = max_frame_pixels, forget
        self._pages = PageMemory()
        self._trusted: set[tuple[Video, Version]] = set()

    def load(self, video: Video, version: Version, *, whole: bool) -> Loaded:
        """Unless it is ``whole``, a long index reads its arrays only as they are used."""
        for _ in range(_TRIES):
            if not (entry := self._find(video, version)):
                made = making.make(self.library, video, version, self._max_frame_pixels)
                is_saved = self.save(made)
                if made.index:
                    return made.index, made.summary, is_saved
                entry = made.entry
            assert entry is not None
            with suppress(SpoiltError):
                return self._from_entry(entry, video, version, whole)
            self.library.reopen()
        assert entry is not None
        if entry.row.revision:
            making.warn_of_lost_damage(video)
        return self._replace(entry, *making.build(video, self._max_frame_pixels), version)

    def save(self, *made: Made) -> bool:
        if not making.save(self.library, made):
            return False
        shelf = self.library.shelf
        keys = (own.item.row.key for own in made if own.item)
        has_forerunner = any(len(shelf.tables.entries(key)) > 1 for key in keys)
        if has_forerunner or shelf.spoilt or tidying.is_crowded(shelf):
            with self.library.claims() as claims:
                self.library.tidy(claims)
        return True

    def _find(self, video: Video, version: Version) -> Entry | None:
        if not (entry := self.library.find(video, version)):
            self.library.refresh()
        return entry or self.library.find(video, version)

    def _from_entry(self, entry: Entry, video: Video, version: Version, whole: bool) -> Loaded:
        if whole or not entry.row.paged_bytes:
            index = entry.whole_index(video.path, version.fingerprint)
        else:
            recover = partial(self._recover, video, version, entry.summary)
            index = paged_index(entry, video.path, version.fingerprint, self._pages, recover)
        if not self.library.is_doubtful(entry, version) or (video, version) in self._trusted:
            return index, entry.summary, True
        if not index.pictures and sample_of(index) == entry.row.sample:
            self._trusted.add((video, version))
            return index, entry.summary, True
        own, summary = making.build(video, self._max_frame_pixels)
        if own.pictures and summary == entry.summary:
            is_same = (own.pictures, own.fingerprint) == (index.pictures, index.fingerprint)
            if is_same and not index.damaged_packets:  # Bad pictures may have been replaced.
                self._trusted.add((video, version))
            return own, summary, True  # To list a folder again is the only way to check it.
        return self._replace(entry, own, summary, version)

    def _replace(self, old: Entry, index: VideoIndex, summary: Summary, version: Version) -> Loaded:
        made = making.for_a_pack(index, summary, version, old.row.revision)
        return index, summary, self.save(made)

    def _recover(self, video: Video, version: Version, summary: Summary) -> VideoIndex:
        self._forget(video)
        index, found, _ = self.load(video, version, whole=True)
        if (index.fingerprint, found) != (version.fingerprint, summary):
            raise ChangedFileError(CHANGED)
        return index
