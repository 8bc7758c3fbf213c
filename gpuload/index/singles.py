"""Indexes for callers that come with one video at a time, and that may come by the thousand."""

import threading

from gpuload._common.memory import Memory
from gpuload.index import making
from gpuload.index.library import Library
from gpuload.index.loading import Loading
from gpuload.index.making import Made
from gpuload.index.store import current_version
from gpuload.index.summary import Summary
from gpuload.index.types import MAX_FRAME_PIXELS, VideoIndex
from gpuload.sources.locations import Location, Video
from gpuload.sources.versions import Version

_UNSAVED_SHARE = 1 / 8
_MOST_UNSAVED_FRAMES = 1 << 16
_LEAST_FRAMES_A_FILE = 256
_MOST_DIRECTORIES = 8

_by_directory: Memory["_Singles"] = Memory(_MOST_DIRECTORIES, lambda _: 1)

Single = tuple[VideoIndex, Summary, str | None]
"""The last says why some indexes are not on disk, if they should have been."""


def single_index(video: Video, directory: Location | None) -> Single:
    """Return the index of a file as it is now. Both paths must be absolute."""
    if directory is None or not making.may_be_stored(video):
        return *making.build(video, MAX_FRAME_PIXELS), None
    if (singles := _by_directory.get(directory)) is None:
        _by_directory.put(directory, singles := _Singles(directory))
    return *singles.get(video), singles.library.problem


class _Singles:
    """To write a pack takes as long as indexing a short video, so new indexes wait for company.

    The first are written at once. Those that a process never writes are a small share of its work.
    """

    def __init__(self, directory: Location) -> None:
        self.library = Library(directory)
        self._loading = Loading(self.library, MAX_FRAME_PIXELS, forget=lambda _: None)
        self._lock = threading.Lock()
        self._unsaved: dict[tuple[Video, Version], Made] = {}
        self._unsaved_frames = self._saved_frames = 0
        self._noted_packs = 0

    def get(self, video: Video) -> tuple[VideoIndex, Summary]:
        version, shelf = current_version(video), self.library.shelf
        self.library.refresh()  # Another process may have indexed it, or recorded its damage.
        if not self.library.find(video, version):
            made = self._unsaved.get((video, version)) or self._make(video, version)
            if made.index:
                return made.index, made.summary
        if self._noted_packs != len(shelf.used):
            self._noted_packs = len(shelf.used)
            shelf.note_use()
        return self._loading.load(video, version, whole=False)[:2]

    def _make(self, video: Video, version: Version) -> Made:
        made = making.make(self.library, video, version, MAX_FRAME_PIXELS)
        with self._lock:
            self._unsaved[video, version] = made
            self._unsaved_frames += max(made.summary.frames, _LEAST_FRAMES_A_FILE)
            allowed = min(self._saved_frames * _UNSAVED_SHARE, _MOST_UNSAVED_FRAMES)
            if self._unsaved_frames < allowed:
                return made
            lot, self._unsaved = self._unsaved, {}
            self._saved_frames, self._unsaved_frames = self._saved_frames + self._unsaved_frames, 0
        self._loading.save(*(own for own in lot.values() if not self._is_overtaken(own)))
        return made

    def _is_overtaken(self, made: Made) -> bool:
        """Written now, it would push out a later index of its file, and any damage in that."""
        if made.item is None:
            return False
        stored = self.library.shelf.tables.entries(made.item.row.key)
        return any(row.written_ns > made.item.row.written_ns for _, row in stored)
