"""Keeping indexes on disk, and only the latest few in memory."""

import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache

from gpuload._common import checks
from gpuload._common.directories import index_directory, named_index_directory
from gpuload._common.errors import BadVideoError, ChangedFileError, StorageError
from gpuload._common.progress import progress
from gpuload._common.watch import POLL_S, Watch, pause
from gpuload._common.workers import Workers, call_watched
from gpuload.index import making, storage
from gpuload.index.container import check_frame_size
from gpuload.index.library import Library
from gpuload.index.loading import Loading
from gpuload.index.packs.paged import share_read
from gpuload.index.pictures import version_of_pictures
from gpuload.index.roll_call import Found, Outcome, RollCall, threads_for
from gpuload.index.summary import Summary
from gpuload.index.types import MAX_FRAME_PIXELS, VideoFile, VideoIndex
from gpuload.sources.files import version_of
from gpuload.sources.locations import AnyLocation, Location, Video, as_location, is_location
from gpuload.sources.versions import CHANGED, Version

_MEMORY_BYTES = 32 << 20
_MEMORY_FILES = 1024
_MOST_SHARE_IN_PAGES = 0.75
_ANOTHER_FILE = (
    "is not the file that `gpuload index` has indexed under that name. "
    "Make a new loader. If many files differ, run that command on them."
)

_Held = tuple[VideoIndex, Summary]


def default_directory() -> Location:
    return as_location(named_index_directory() or index_directory())


def parse_index_directory(option: AnyLocation | Literal[False] | None) -> Location | None:
    valid = option is None or option is False or is_location(option)
    checks.require(valid, "index_dir", option, "a path, None or False")
    return None if option is False else as_location(option or default_directory())


def whole_directory(directory: Location | None) -> Location | None:
    return directory.expanduser().absolute() if isinstance(directory, Path) else directory


class IndexStore:
    """Threads may share a store, and processes a directory. With none, indexes stay in memory."""

    def __init__(
        self,
        directory: Location | None,
        max_frame_pixels: int = MAX_FRAME_PIXELS,
        timeout_s: float | None = None,
    ) -> None:
        self._directory = whole_directory(directory)
        self._max_frame_pixels = max_frame_pixels
        self._timeout_s = timeout_s
        self._lock = threading.Lock()
        self._loading: Loading | None = None
        self._recent: LRUCache[Video, _Held] = LRUCache(_MEMORY_BYTES, _charge)
        self._unsaved: dict[Video, _Held] = {}
        self._turns: WeakValueDictionary[Video | None, threading.Lock] = WeakValueDictionary()

    @property
    def problem(self) -> str | None:
        """Why some indexes are not on disk, if they should have been."""
        return self._loading.library.problem if self._loading else None

    def get(self, video: Video) -> VideoIndex:
        """Return a video's index, building it only if no good one is kept. Its path is absolute."""
        return self._get(video, None, whole=True)[0]

    def summaries(self, videos: Sequence[Video], threads: int) -> Generator[tuple[int, Outcome]]:
        """Yield each video's number with what is known of it, or its error, in no set order.

        A stored index is not read. The others are built, in company with any process that is at
        the same videos. Stop at a ``StorageError``. A long wait gets a progress bar.
        """
        is_needed = any(map(self._is_stored, videos))
        loading = call_watched(self._open, self._timeout_s) if is_needed else None
        library = loading.library if loading else None
        call = RollCall(library, videos, self._max_frame_pixels, self._remember)
        with closing(call.outcomes(threads, self._timeout_s)) as outcomes:
            yield from progress(outcomes, "Indexing", "file", total=len(videos), delay_s=2)

    @contextmanager
    def get_many(
        self, videos: Collection[Video], threads: int
    ) -> Iterator[Iterable[Callable[[], VideoIndex]]]:
        """Give, for each video in turn, a function that returns its index or raises its error."""
        whole_paths = [video.absolute() for video in videos]
        stored = [video for video in whole_paths if self._is_stored(video)]
        known: dict[Video, Version | Exception | None] = {}
        with closing(self.summaries(stored, threads)) as outcomes:
            for number, own in outcomes:
                known[stored[number]] = _version_of(own.file) if isinstance(own, Found) else own
                if isinstance(own, StorageError):
                    break

        def get(video: Video) -> VideoIndex:
            if isinstance(version := known.pop(video, None), Exception):
                raise version
            return self._get(video, version, whole=True)[0]

        with Workers(self.threads_for(whole_paths, threads), Watch(self._timeout_s)) as workers:
            waits = workers.run_ahead(get, whole_paths)
            yield progress(waits, "Indexing", "file", total=len(videos), delay_s=2)

    def index_of(self, file: VideoFile) -> VideoIndex:
        """Return the index again, or raise if the file is known to be no longer the same.

        The arrays of a long one read from the disk as they are used, and may raise as this does.
        """
        video = file.video
        index, summary = self._get(video, _version_of(file), whole=self._is_better_whole(video))
        if index.fingerprint != file.fingerprint:
            raise ChangedFileError(CHANGED)
        library = self._loading.library if self._loading and file.is_doubtful else None
        if library and library.first_shipped(video, file.fingerprint[0]) != summary:
            raise BadVideoError(_ANOTHER_FILE)
        return index

    def recorded_damage(self, video: Video, version: Version) -> tuple[int, ...]:
        """Return the ``damaged_packets`` of a video's stored index. None is built for this."""
        loading = self._open() if self._is_stored(video) else None
        entry = loading and loading.library.find(video, version)
        is_recorded = entry and entry.row.revision
        return self._get(video, version, whole=True)[0].damaged_packets if is_recorded else ()

    def is_at_hand(self, file: VideoFile) -> bool:
        """Whether all of its index is in memory just now."""
        return self._held(file.video, whole=True) is not None

    def update(self, index: VideoIndex) -> None:
        """Keep an index that has learnt more about its file, in place of the one before."""
        version, is_saved = current_version(index.video), False
        if version.fingerprint != index.fingerprint:
            raise ChangedFileError(CHANGED)
        summary = Summary.of(index)
        if self._is_stored(index.video) and (loading := self._open()):
            loading.library.refresh()
            before = loading.library.find(index.video, version)
            revision = before.row.revision + 1 if before else 1
            is_saved = loading.save(making.for_a_pack(index, summary, version, revision))
        self._remember(index, summary, is_saved)

    def threads_for(self, videos: Iterable[Video], threads: int) -> int:
        """Return how many should load these videos' indexes, given so many for local ones."""
        return threads_for(chain([self._directory], (video.path for video in videos)), threads)

    def _is_stored(self, video: Video) -> bool:
        return self._directory is not None and making.may_be_stored(video)

    def _is_better_whole(self, video: Video) -> bool:
        """Pages are slower to use, so an index that is much used is read whole if there is room."""
        if not (held := self._held(video, whole=False)) or not is_paged(held[0]):
            return False
        has_room = self._recent.currsize + _whole_bytes(held[0]) <= _MEMORY_BYTES
        return has_room and share_read(held[0]) >= _MOST_SHARE_IN_PAGES

    def _open(self) -> Loading | None:
        with self._turn(None):
            if self._loading is None and self._directory is not None:
                forget = partial(_forget, self._lock, self._recent)
                self._loading = Loading(Library(self._directory), self._max_frame_pixels, forget)
            return self._loading

    def _get(self, video: Video, version: Version | None, *, whole: bool) -> _Held:
        load = partial(self._load, video, version, whole)
        return self._held(video, whole) or call_watched(load, self._timeout_s)

    def _held(self, video: Video, whole: bool) -> _Held | None:
        with self._lock:
            held = self._unsaved.get(video) or self._recent.get(video)
        return None if held and whole and is_paged(held[0]) else held

    def _load(self, video: Video, version: Version | None, whole: bool) -> _Held:
        with self._turn(video):
            if held := self._held(video, whole):
                return held
            if self._is_stored(video) and (loading := self._open()):
                version = version or current_version(video)
                index, summary, is_saved = loading.load(video, version, whole=whole)
                check_frame_size(index.stream.height, index.stream.width, self._max_frame_pixels)
            else:
                index, summary, is_saved = *making.build(video, self._max_frame_pixels), False
            self._remember(index, summary, is_saved)
            return index, summary

    @contextmanager
    def _turn(self, subject: Video | None) -> Iterator[None]:
        """Let one thread do what several want, and let those leave if it stalls."""
        with self._lock:
            lock = self._turns.setdefault(subject, threading.Lock())
        while not lock.acquire(timeout=POLL_S):
            pause(0)
        try:
            yield
        finally:
            lock.release()

    def _remember(self, index: VideoIndex, summary: Summary, is_saved: bool) -> None:
        with self._lock:
            if is_saved or index.stream.still:  # A still's is as quick to build again as to load.
                self._recent[index.video] = index, summary
            else:
                self._unsaved[index.video] = index, summary


def _forget(lock: threading.Lock, recent: LRUCache[Video, _Held], video: Video) -> None:
    with lock:
        recent.pop(video, None)


def current_version(video: Video) -> Version:
    return version_of_pictures(video.path) if video.frame_rate else version_of(video.path)


def _version_of(file: VideoFile) -> Version | None:
    return None if file.changed_ns is None else Version(*file.fingerprint, file.changed_ns)


def is_paged(index: VideoIndex) -> bool:
    return not isinstance(index.sizes, np.ndarray)


def _whole_bytes(index: VideoIndex) -> int:
    return storage.BYTES_A_PACKET * len(index.sizes)


def _charge(held: _Held) -> int:
    """Return an index's share of the memory. A small one takes a file's, and a huge one all."""
    size = 0 if is_paged(held[0]) else _whole_bytes(held[0])
    return min(max(size, _MEMORY_BYTES // _MEMORY_FILES), _MEMORY_BYTES)
