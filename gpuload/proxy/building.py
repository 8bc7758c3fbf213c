"""Making the proxy of one source that has fallen to this process, and recording what came of it."""

import math
import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpuload._common.atomic import replacing
from gpuload._common.errors import BadVideoError, ChangedFileError
from gpuload._common.workers import Workers
from gpuload.clips.clip import Clip, video_of
from gpuload.clips.errors import ClipError, as_clip_error, without_traceback
from gpuload.decode.base import Backend
from gpuload.index.store import IndexStore
from gpuload.index.types import VideoIndex
from gpuload.proxy.catalogue import Catalogue, Failure, Record
from gpuload.proxy.copies import is_worth_copying, local_copy
from gpuload.proxy.decoders import Decoders
from gpuload.proxy.faults import is_the_files_fault
from gpuload.proxy.stamps import Stamp
from gpuload.proxy.transcode import Recipe, transcode
from gpuload.sources.archives.formats import is_archive_name
from gpuload.sources.files import version_of
from gpuload.sources.locations import Video
from gpuload.sources.versions import CHANGED

SCRATCH = ".partial"
"""The folder in a cache for the proxies that are being written, and copies of remote sources."""

_EMPTY_BOX = struct.pack(">I4s", 8, b"free")


class Task(NamedTuple):
    clip: Clip
    wanted: Record
    old: Record
    """The record that the new one will replace."""
    cores: AbstractContextManager[tuple[Workers, int]]
    """It waits for a core to encode on, and gives decoding threads and how far they may lead."""
    advance: Callable[[float], object]
    """It is told of each further share of the work that is done."""


class Builder(NamedTuple):
    catalogue: Catalogue
    store: IndexStore
    recipe: Recipe
    decoders: Decoders

    def build(self, task: Task) -> Record | ClipError:
        wanted = task.wanted
        try:
            if not wanted.stamp.ends:
                with as_clip_error(task.clip):
                    stamp = Stamp.of(video_of(task.clip), wanted.stamp.version)
                wanted = wanted._replace(stamp=stamp)
            record = self._write(task, wanted)
        except ClipError as error:
            failure = Failure.of(wanted, error.reason)
            # A folder's stamp would not show that one picture in it has been mended.
            is_stamped = task.clip.frame_rate is None or is_archive_name(task.clip.path)
            is_new = self.catalogue.failures.get(wanted.source) != failure
            if is_the_files_fault(error) and is_stamped and is_new:
                with suppress(OSError):  # If the disk is full, the source is only tried again.
                    self.catalogue.note(failure)
            return without_traceback(error)
        self.catalogue.note(record)
        return record

    def _write(self, task: Task, wanted: Record) -> Record:
        """Put the proxy in its place, and return its record."""
        clip, directory = task.clip, self.catalogue.directory
        is_copied = is_worth_copying(clip, wanted.stamp.version)
        with (
            self._indexed(clip, wanted.stamp, is_copied=is_copied) as index,
            task.cores as (workers, ahead),
            replacing(directory / wanted.proxy, scratch=directory / SCRATCH) as unfinished,
        ):
            with as_clip_error(clip):  # The source may be a proxy with too few frames.
                advance = _by_frames(task.advance, len(self.recipe.frames(index)))

            def make(backend: Backend) -> None:
                transcode(clip, index, unfinished, self.recipe, backend, workers, ahead, advance)

            self.decoders.try_each(clip, index, math.prod(self.recipe.size(index)), make)
            if not is_copied:  # Each request for a copy has checked this.
                _require_unchanged(clip, wanted.stamp)
            if task.old.settings != wanted.settings:
                _avoid_size(unfinished, task.old.proxy_bytes)
            size = index.original_size or ()
            return wanted._replace(proxy_bytes=unfinished.stat().st_size, source_size=size)

    @contextmanager
    def _indexed(self, clip: Clip, stamp: Stamp, *, is_copied: bool) -> Iterator[VideoIndex]:
        if not is_copied:
            # A stored index of pictures may not know of those that the stamp has noticed.
            store = IndexStore(None) if clip.frame_rate else self.store
            yield _whole_index(clip, video_of(clip), store)
            return
        with local_copy(clip, stamp.version, self.catalogue.directory / SCRATCH) as copy:
            index = _whole_index(clip, Video(copy), IndexStore(None))
            with as_clip_error(clip):
                damaged = self.store.recorded_damage(video_of(clip), stamp.version)
            yield replace(index, damaged_packets=damaged)


def _by_frames(advance: Callable[[float], object], frames: int) -> Callable[[int], None]:
    """Return what is told how many frames are done. Those that are done again count once."""
    # It is rounded down, as the bar warns if the shares add up to a hair over the whole.
    share, most = 2**30 // frames / 2**30, 0

    def reach(done: int) -> None:
        nonlocal most
        if done > most:
            most = done
            advance(share)

    return reach


def _whole_index(clip: Clip, video: Video, store: IndexStore) -> VideoIndex:
    with as_clip_error(clip):
        index = store.get(video.absolute())
        if index.damage:  # Its proxy would pass for a whole, shorter video.
            raise BadVideoError(f"{index.damage}. Replace the file.")
        return index


def _require_unchanged(clip: Clip, stamp: Stamp) -> None:
    with as_clip_error(clip):
        if Stamp.of(video_of(clip), version_of(clip.path), stamp).content != stamp.content:
            raise ChangedFileError(CHANGED)


def _avoid_size(proxy: Path, size: int | None) -> None:
    """Until its own record is in the catalogue, only its size tells a proxy from the old one."""
    if proxy.stat().st_size == size:
        with proxy.open("ab") as file:
            file.write(_EMPTY_BOX)
