"""Making many proxies at once."""

import errno
import shutil
import threading
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import as_completed
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gpuload._common.atomic import replacing
from gpuload._common.errors import BadVideoError
from gpuload._common.partials import clear_scratch
from gpuload._common.progress import progress
from gpuload._common.wording import counted, examples, in_bytes
from gpuload._common.workers import Workers
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError, as_clip_error, without_traceback
from gpuload.index.store import IndexStore
from gpuload.index.types import VideoFile
from gpuload.proxy.catalogue import Catalogue, Failure, Record, Stamp
from gpuload.proxy.faults import is_the_files_fault
from gpuload.proxy.review import review
from gpuload.proxy.survey import Survey
from gpuload.proxy.transcode import Recipe, transcode
from gpuload.sources.locations import Video
from gpuload.sources.versions import CHANGED

SCRATCH = ".partial"
"""The folder in a cache for the proxies that are being written."""


class _Task(NamedTuple):
    record: Record
    file: VideoFile
    frames: int
    expected_bytes: int


class Builder(NamedTuple):
    """Use it with the cache's lock held."""

    directory: Path
    catalogue: Catalogue
    store: IndexStore
    recipe: Recipe
    threads: int
    say: Callable[[str], None]

    def remove_misread(self, sources: Mapping[str, Clip], found: Survey) -> None:
        """Settle ``found.unreviewed``, so that no later run has to open those sources."""
        if not found.unreviewed:
            return
        videos = counted(len(found.unreviewed), "video")
        self.say(f"Checking the proxies of {videos}, which an earlier gpuload made.")
        right, wrong = review(sources, found, self.store, self.threads)
        if wrong:
            names = examples([record.source for record in wrong])
            self.say(f"Removing those of {len(wrong):,}, which it may have misread: {names}.")
        for record in wrong:  # If no new one took its place, a manifest would still lead to it.
            (self.directory / record.proxy).unlink(missing_ok=True)
        self.catalogue.add(right)

    def build(self, sources: Mapping[str, Clip], found: Survey) -> None:
        """Move each of ``found.needed`` to ``found.ready`` or to ``found.errors``."""
        new = [source for source, record in found.needed.items() if not record.proxy]
        for source, name in self.catalogue.new_names(new, sources).items():
            found.needed[source] = found.needed[source]._replace(proxy=name)
        tasks = self._tasks(sources, found)
        if not tasks:
            return
        expected = sum(task.expected_bytes for task in tasks)
        self.say(f"Making proxies of {counted(len(tasks), 'video')}: about {in_bytes(expected)}.")
        scratch = self.directory / SCRATCH
        if expected > (free := shutil.disk_usage(self.directory).free):
            warnings.warn(
                f"The proxies will take about {in_bytes(expected)}, and {self.directory} has "
                f"{in_bytes(free)} free.",
                stacklevel=4,
            )
        try:
            scratch.mkdir(exist_ok=True)
            # Names are claimed at once, so that a stop does not change them.
            self.catalogue.add([found.needed[source] for source in new])
            self._warn_of_namesakes(new, sources)
            self._run(tasks, sources, found, f"Caching, about {in_bytes(expected)}")
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise OSError(
                error.errno,
                f"{error.strerror} in {self.directory}. The finished proxies are kept: make "
                "room, and run this again to go on.",
            ) from None
        finally:
            clear_scratch(scratch)

    def _warn_of_namesakes(self, new: list[str], sources: Mapping[str, Clip]) -> None:
        if other := next(self.catalogue.namesakes(new, sources), None):
            warnings.warn(
                f"{self.directory / other.proxy} is the proxy of {other.source}, and another video "
                "of this set has the same name. Read this set through its manifest: with the cache "
                "as their root, its annotations could find the wrong videos.",
                stacklevel=5,
            )

    def _tasks(self, sources: Mapping[str, Clip], found: Survey) -> list[_Task]:
        tasks = []
        with self.store.get_many(
            [Video(Path(name)) for name in found.needed], self.threads
        ) as waits:
            for record, wait in zip(found.needed.values(), waits, strict=True):
                try:
                    with as_clip_error(sources[record.source]):
                        index = wait()
                        if index.damage:  # Its proxy would pass for a whole, shorter video.
                            raise BadVideoError(f"{index.damage}. Replace the file.")
                        frames = len(self.recipe.frames(index))
                except ClipError as error:
                    self._fail(record, error, found)
                else:
                    expected = self.recipe.expected_bytes(index, frames)
                    tasks.append(_Task(record, self.store.file_of(index), frames, expected))
        return tasks

    def _fail(self, record: Record, error: ClipError, found: Survey) -> None:
        """Report an error, and spare the other ranks and later runs from meeting it again."""
        found.errors[record.source] = without_traceback(error)
        failure = Failure.of(record, error.reason)
        if is_the_files_fault(error) and self.catalogue.failures.get(record.source) != failure:
            with suppress(OSError):  # If the disk is full, the source is only tried again.
                self.catalogue.add([failure])

    def _run(
        self, tasks: list[_Task], sources: Mapping[str, Clip], found: Survey, title: str
    ) -> None:
        # Each file has a thread to encode it. With few files, each keeps more decoders busy.
        encoders, lock = Workers(self.threads), threading.Lock()
        decoders = Workers(self.threads, encoders.watch)
        ahead = self.threads // min(len(tasks), self.threads)
        bar = progress(tasks, title, "frame", total=sum(task.frames for task in tasks))

        def make(task: _Task) -> None:
            record, clip = task.record, sources[task.record.source]
            target = self.directory / record.proxy
            try:
                with as_clip_error(clip):
                    index = self.store.index_of(task.file)
                with replacing(target, scratch=self.directory / SCRATCH) as unfinished:
                    transcode(clip, index, unfinished, self.recipe, decoders, ahead, bar.update)
                    with as_clip_error(clip):
                        if Stamp.of(clip.path, record.stamp).content != record.stamp.content:
                            raise BadVideoError(CHANGED)
                    if target.exists():  # Only now is it given up, so that a stop loses nothing.
                        with lock:
                            self.catalogue.add([record])
            except ClipError as error:
                with lock:
                    self._fail(record, error, found)
                return
            found.ready[record.source] = record._replace(proxy_bytes=target.stat().st_size)
            with lock:
                self.catalogue.add([found.ready[record.source]])

        try:
            longest_first = sorted(tasks, key=lambda task: -task.frames)
            for done in as_completed(encoders.queue(partial(make, task)) for task in longest_first):
                done.result()
        finally:
            encoders.stop()
            decoders.stop()
            bar.close()
