"""Keeping indexes on disk, and only the latest few in memory."""

import hashlib
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import platformdirs
from cachetools import LRUCache

from gpuload._common.atomic import write_atomically
from gpuload._common.errors import BadVideoError
from gpuload._common.progress import progress
from gpuload._common.watch import Step, Watch
from gpuload._common.workers import Workers, call_watched
from gpuload.index import storage
from gpuload.index.build import build_index
from gpuload.index.container import check_frame_size
from gpuload.index.types import MAX_FRAME_PIXELS, StreamInfo, VideoFile, VideoIndex
from gpuload.sources.files import version_of
from gpuload.sources.folders import real_path
from gpuload.sources.locations import Location, Video
from gpuload.sources.versions import CHANGED, Version

_MEMORY_BYTES = 32 << 20
_MEMORY_FILES = 256
_DECODING_S = 60
"""Between two reads, indexing may decode a long GOP. It gets this much on top of a time-out."""
_NEVER_STORED = (".jpg", ".jpeg", ".png")
"""Folders hold these by the 100,000, and looking for an index would add a third to their cost."""


def default_directory() -> Path:
    named = os.environ.get("GPULOAD_INDEX_DIR")
    return Path(named) if named else platformdirs.user_cache_path("gpuload", False) / "indexes"


class IndexStore:
    """Threads may share a store, and processes a directory. With none, indexes stay in memory."""

    def __init__(
        self,
        directory: Path | None,
        max_frame_pixels: int = MAX_FRAME_PIXELS,
        timeout_s: float | None = None,
    ) -> None:
        self._directory = directory and directory.expanduser().absolute()
        self._max_frame_pixels = max_frame_pixels
        self._timeout_s = timeout_s
        self._lock = threading.Lock()
        self._recent: LRUCache[Video, VideoIndex] = LRUCache(_MEMORY_BYTES, _charge)
        self._unsaved: dict[Video, VideoIndex] = {}
        self._streams: dict[StreamInfo, StreamInfo] = {}
        self.problem: str | None = None
        """Why some indexes are not on disk, if they should have been."""

    def get(self, video: Video) -> VideoIndex:
        """Return a video's index, building it only if no good one is kept. Its path is absolute."""
        with self._lock:
            if index := self._unsaved.get(video) or self._recent.get(video):
                return index
        index, is_saved = call_watched(partial(self._load_or_build, video), self._timeout_s)
        self._remember(index, is_saved)
        return index

    @contextmanager
    def get_many(
        self, videos: Collection[Video], threads: int
    ) -> Iterator[Iterable[Callable[[], VideoIndex]]]:
        """Give, for each video in turn, a function that returns its index or raises its error.

        The threads work only a few files ahead. A long wait gets a progress bar.
        """
        with Workers(max(threads, 1), Watch(self._timeout_s)) as workers:
            waits = workers.run_ahead(self.get, (video.absolute() for video in videos))
            yield progress(waits, "Indexing", "file", total=len(videos), delay_s=2)

    def file_of(self, index: VideoIndex) -> VideoFile:
        stream = self._streams.setdefault(index.stream, index.stream)  # Most files are alike.
        return VideoFile(index.path, index.fingerprint, stream, index.frame_rate)

    def index_of(self, file: VideoFile) -> VideoIndex:
        """Return the whole index again, or raise if the file is no longer the same."""
        index = self.get(file.video)
        if index.fingerprint != file.fingerprint:
            raise BadVideoError(CHANGED)
        return index

    def update(self, index: VideoIndex) -> None:
        """Keep an index that has learnt more about its file, in place of the one before."""
        version = version_of(index.path)
        if version.fingerprint != index.fingerprint:
            raise BadVideoError(CHANGED)
        target = self._target_of(index.path)
        self._remember(index, target is not None and self._save(index, version, target))

    def _remember(self, index: VideoIndex, is_saved: bool) -> None:
        with self._lock:
            if is_saved or index.stream.still:  # A still's is as quick to build again as to load.
                self._recent[index.video] = index
            else:
                self._unsaved[index.video] = index

    def _target_of(self, path: Location) -> Path | None:
        """Return where the index of this file is stored, if it is stored at all."""
        if self._directory is None or path.suffix.lower() in _NEVER_STORED:
            return None
        name = hashlib.sha256(os.fsencode(real_path(path))).hexdigest()
        return self._directory / name[:2] / f"{name[2:32]}.index"

    def _load_or_build(self, video: Video) -> tuple[VideoIndex, bool]:
        """Return the index, and whether it is on disk."""
        path = video.path
        if (target := self._target_of(path)) is None:
            return self._build(video), False
        version = version_of(path)
        try:
            with Step("reading", target):
                data = target.read_bytes()
            index, changed_ns = storage.from_bytes(data, path) or (None, None)
        except OSError:
            index = None
        except storage.NewerFormatError as error:
            self.problem = f"{target} is left as it is: {error}"
            return self._build(video), False
        index = index if index and index.frame_rate == video.frame_rate else None
        if index and (index.fingerprint, changed_ns) == (version.fingerprint, version.changed_ns):
            check_frame_size(index.stream.height, index.stream.width, self._max_frame_pixels)
            return index, True

        index = self._build(video)
        return index, self._save(index, version, target)

    def _build(self, video: Video) -> VideoIndex:
        with Step("indexing", video.path, _DECODING_S):
            return build_index(video.path, self._max_frame_pixels, video.frame_rate)

    def _save(self, index: VideoIndex, version: Version, target: Path) -> bool:
        """Write an index to disk, and return whether it is there."""
        if index.stream.still:
            return False
        data = storage.to_bytes(index, version.changed_ns)
        try:
            # A file that a power cut spoils fails its checksum, and is built again.
            with Step("writing", target):
                write_atomically(target, data, sync=False)
        except OSError as error:
            self.problem = f"{self._directory} cannot be written: {error.strerror}"
            return False
        return True


def _charge(index: VideoIndex) -> int:
    """Return an index's share of the memory. A small one takes a file's, and a huge one all."""
    size = storage.BYTES_A_PACKET * len(index.sizes)
    return min(max(size, _MEMORY_BYTES // _MEMORY_FILES), _MEMORY_BYTES)
