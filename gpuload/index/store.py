"""Keeping indexes on disk, and only the latest few in memory."""

import hashlib
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from gpuload._common.atomic import write_atomically
from gpuload._common.errors import BadVideoError
from gpuload._common.progress import progress
from gpuload._common.workers import Workers
from gpuload.index import storage
from gpuload.index.build import build_index
from gpuload.index.container import CHANGED, MAX_FRAME_PIXELS, check_frame_size, fingerprint
from gpuload.index.types import StreamInfo, VideoIndex

_MEMORY_BYTES = 32 << 20
_MEMORY_FILES = 256
_STILL_BYTES = 1024
_NEVER_STORED = (".jpg", ".jpeg", ".png")
"""Folders hold these by the 100,000, and looking for an index would add a third to their cost."""


def default_directory() -> Path:
    named = os.environ.get("GPULOAD_INDEX_DIR")
    return Path(named) if named else platformdirs.user_cache_path("gpuload", False) / "indexes"


class IndexStore:
    """Thread-safe, and processes may share a directory. ``None`` keeps indexes in memory only."""

    def __init__(self, directory: Path | None, max_frame_pixels: int = MAX_FRAME_PIXELS) -> None:
        self._directory = directory and directory.expanduser().absolute()
        self._max_frame_pixels = max_frame_pixels
        self._lock = threading.Lock()
        self._recent: OrderedDict[Path, tuple[VideoIndex, int]] = OrderedDict()
        self._recent_bytes = 0
        self._unsaved: dict[Path, VideoIndex] = {}
        self._streams: dict[StreamInfo, StreamInfo] = {}
        self.problem: str | None = None
        """Why some indexes are not on disk, if they should have been."""

    def get(self, path: Path) -> VideoIndex:
        """Return the index of an absolute path, building it only if no good one is kept."""
        with self._lock:
            if path in self._unsaved:
                return self._unsaved[path]
            if path in self._recent:
                self._recent.move_to_end(path)
                return self._recent[path][0]
        index, size = self._load_or_build(path)
        with self._lock:
            if size is None and index.stream.still:  # As quick to build again as to load.
                size = _STILL_BYTES
            if size is None:
                self._unsaved[path] = index
            elif path not in self._recent:
                self._remember(index, size)
        return index

    @contextmanager
    def get_many(
        self, paths: Collection[Path], threads: int
    ) -> Iterator[Iterable[Callable[[], VideoIndex]]]:
        """Give, for each path in turn, a function that returns its index or raises its error.

        The threads work only a few files ahead. A long wait gets a progress bar.
        """
        with Workers(threads) as workers:
            waits = workers.run_ahead(self.get, (path.absolute() for path in paths))
            yield progress(waits, "Indexing", "file", total=len(paths), delay_s=2)

    def file(self, index: VideoIndex) -> "VideoFile":
        stream = self._streams.setdefault(index.stream, index.stream)  # Most files are alike.
        return VideoFile(self, index.path, index.fingerprint, stream)

    def _remember(self, index: VideoIndex, size: int) -> None:
        while self._recent and (
            self._recent_bytes + size > _MEMORY_BYTES or len(self._recent) >= _MEMORY_FILES
        ):
            _, (_, freed) = self._recent.popitem(last=False)
            self._recent_bytes -= freed
        self._recent[index.path] = index, size
        self._recent_bytes += size

    def _load_or_build(self, path: Path) -> tuple[VideoIndex, int | None]:
        """Return the index, and its size if it is on disk."""
        if self._directory is None or path.suffix.lower() in _NEVER_STORED:
            return build_index(path, self._max_frame_pixels), None
        status = path.stat()
        name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
        target = self._directory / name[:2] / f"{name[2:32]}.index"
        try:
            data = target.read_bytes()
            index, changed_ns = storage.from_bytes(data, path) or (None, None)
        except OSError:
            index = None
        except storage.NewerFormatError as error:
            self.problem = f"{target} is left as it is: {error}"
            return build_index(path, self._max_frame_pixels), None
        if index and (index.fingerprint, changed_ns) == (fingerprint(status), status.st_ctime_ns):
            check_frame_size(index.stream.height, index.stream.width, self._max_frame_pixels)
            return index, len(data)

        index = build_index(path, self._max_frame_pixels)
        if index.stream.still:
            return index, None
        data = storage.to_bytes(index, status.st_ctime_ns)
        try:
            # A file that a power cut spoils fails its checksum, and is built again.
            write_atomically(target, data, sync=False)
        except OSError as error:
            self.problem = f"{self._directory} cannot be written: {error.strerror}"
            return index, None
        return index, len(data)


@dataclass(frozen=True, slots=True, eq=False)
class VideoFile:
    """What stays in memory for each file. Its size does not depend on the file's length."""

    store: IndexStore
    path: Path
    fingerprint: tuple[int, int]
    stream: StreamInfo

    def index(self) -> VideoIndex:
        index = self.store.get(self.path)
        if index.fingerprint != self.fingerprint:
            raise BadVideoError(CHANGED)
        return index
