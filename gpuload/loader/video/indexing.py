"""What is settled once, before the first batch: indexes, backends and each clip's size."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import numpy as np
import torch

from gpuload._common.errors import BadVideoError
from gpuload._common.messages import Message
from gpuload._common.watch import Watch
from gpuload._common.workers import Workers
from gpuload.batch.transfer import DeviceTransfer
from gpuload.clips.clip import Clip, video_of
from gpuload.clips.errors import (
    ClipError,
    UnreadClipError,
    as_clip_error,
    for_another_clip,
    message_of,
)
from gpuload.decode.choices import make_backends
from gpuload.decode.routing import Router
from gpuload.index.container import check_frame_size
from gpuload.index.store import IndexStore
from gpuload.index.summary import Summary, UnevenTimesError
from gpuload.index.types import Integers, VideoFile, VideoIndex
from gpuload.loader.video.settings import Settings
from gpuload.sources.locations import Location, Video
from gpuload.trial_clips import fetch_trial

_Uncounted = tuple[VideoFile, Summary, list[int]]
"""A file, and the numbers of those of its clips that need its index."""


class IndexedClips:
    """Making one checks every file, and indexes those that are new. It seldom reads an index."""

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings, clips, threads = settings, settings.clips, settings.runtime.threads
        self.store = IndexStore(
            settings.index_dir, settings.max_frame_pixels, settings.runtime.timeout_s
        )
        backends = make_backends(
            *(settings.backend, device, fetch_trial, settings.max_decode_bytes, threads),
            views_differ_in_scale=settings.planner.views_differ_in_scale,
        )
        self.router = Router(settings.backend, backends)
        self.transfer = DeviceTransfer(device)
        self.files: dict[Video, VideoFile] = {}
        self.extents: Integers = np.zeros((len(clips), 3), np.int64)
        """Each clip's frames, height and width in a batch, or zeros if it is in ``errors``."""
        self.errors: dict[int, ClipError] = {}
        """The clips that cannot be loaded, by their numbers."""
        self.clamped = self.overlong = self._outrunning_proxy = 0
        self._outrun: dict[Location, float] = {}
        """The duration of each video that has a segment past its end."""
        self.longest = 0
        """The most frames in a clip before it is shortened."""
        self._most = settings.planner.sampling.most
        self._sizes: dict[tuple[int, int], tuple[int, int]] = {}
        """For each upright height and width, those in a batch."""

        self._count_from_indexes(self._add_all())
        self.router.share_memory()

    def announce(self) -> None:
        """Say, once, what the user may not expect."""
        for note in self._notes():
            warnings.warn(note, stacklevel=5)
        self.router.announce()

    def _add_all(self) -> list[_Uncounted]:
        """Return the clips whose frames could not be counted from their files' summaries."""
        videos, numbers_of = _by_video(self.settings.clips)
        files: list[VideoFile | None] = [None] * len(videos)
        uncounted = []
        with closing(self.store.summaries(videos, self.settings.runtime.threads)) as outcomes:
            for place, outcome in outcomes:
                try:
                    if isinstance(outcome, Exception):
                        raise outcome
                    if left := self._add(*outcome, numbers_of(place)):
                        uncounted.append((*outcome, left))
                    files[place] = outcome.file
                except Exception as error:
                    self._fail(numbers_of(place), error)
        self.files = {video: file for video, file in zip(videos, files, strict=True) if file}
        return uncounted

    def _add(self, file: VideoFile, summary: Summary, numbers: Sequence[int]) -> list[int]:
        """Route one file, and note the extents of its clips. Return those that need its index."""
        stream, left = file.stream, []
        if (size := self._sizes.get(stream.upright_size)) is None:
            check_frame_size(stream.height, stream.width, self.settings.max_frame_pixels)
            size = self.settings.planner.geometry.output_size(*stream.upright_size)
            self._sizes[stream.upright_size] = size
        self.router.add(file, summary.traits, size[0] * size[1])
        for number in numbers:
            try:
                count = self._count(number, summary)
            except UnevenTimesError:
                left.append(number)
                continue
            if file.is_doubtful and isinstance(count, ClipError):
                left.append(number)  # Else the file might never be read, and so never be checked.
            else:
                self._note(number, count, summary, size)
        return left

    def _count_from_indexes(self, uncounted: list[_Uncounted]) -> None:
        def counts_of(own: _Uncounted) -> list[int | ClipError]:
            index = self.store.index_of(own[0])
            return [self._count(number, index) for number in own[2]]

        runtime = self.settings.runtime
        threads = self.store.threads_for((own[0].video for own in uncounted), runtime.threads)
        with Workers(threads, Watch(runtime.timeout_s)) as workers:
            waits = workers.run_ahead(counts_of, uncounted)
            for (file, summary, numbers), wait in zip(uncounted, waits, strict=True):
                try:
                    for number, count in zip(numbers, wait(), strict=True):
                        self._note(number, count, summary, self._sizes[file.stream.upright_size])
                except Exception as error:
                    self._fail(numbers, error)

    def _count(self, number: int, index: VideoIndex | Summary) -> int | ClipError:
        clip = self.settings.clips[number]
        try:
            return self.settings.planner.sampling.count(clip, index)
        except BadVideoError as error:
            return ClipError(clip, message_of(error))

    def _note(
        self, number: int, count: int | ClipError, summary: Summary, size: tuple[int, int]
    ) -> None:
        if isinstance(count, ClipError):
            self.errors[number] = count
            return
        sampling, clip = self.settings.planner.sampling, self.settings.clips[number]
        kept = min(count, self._most or count)
        self.extents[number] = kept, *size
        self.clamped += sampling.is_clamped(clip, summary)
        self._outrunning_proxy += sampling.outruns_proxy(clip, summary)
        if clip.segments and clip.segments[-1].start_s >= summary.duration_s:
            self._outrun[clip.path] = summary.duration_s
        self.overlong += kept < count
        self.longest = max(self.longest, count)

    def _fail(self, numbers: Sequence[int], cause: Exception) -> None:
        """Rule out these clips of one file, or raise if the cause is not the file's fault."""
        clips = self.settings.clips
        try:
            with as_clip_error(clips[numbers[0]], storage_too=True):
                raise cause
        except UnreadClipError:
            raise  # Skipping it would last for every epoch, and on this rank alone.
        except ClipError as error:
            self.errors |= {n: for_another_clip(error, clips[n]) for n in numbers}
            self.extents[list(numbers)] = 0

    def _notes(self) -> Iterator[str]:
        sampling, clips = self.settings.planner.sampling, len(self.extents)
        if self.overlong:
            fate = "cut to a window of" if sampling.overlong == "crop" else "thinned evenly to"
            start = f"{self.overlong} of {clips} clips have more frames than "
            end = f" (up to {self.longest}), and are {fate} that many."
            yield Message.joined("", [start, sampling.limit, end])
        if self._outrunning_proxy:
            template = (
                "For {some} of {clips} clips, the proxy holds fewer than {num_frames=}, so their "
                "frames repeat. Cache the sources with a higher {@fps} if that matters."
            )
            yield Message(
                template, some=self._outrunning_proxy, clips=clips, num_frames=sampling.num_frames
            )
        if self._outrun:
            path, duration_s = next(iter(self._outrun.items()))
            yield (
                f"In {len(self._outrun)} of the files, such as {path} ({duration_s:.2f} s), some "
                "segments start past the end, and label no frame. Check that their times are in "
                "seconds, not frames."
            )
        if hdr := [video.path for video, file in self.files.items() if file.stream.hdr]:
            yield (
                f"{len(hdr)} of the files, such as {hdr[0]}, are HDR. They are not tone-mapped, so "
                "they look paler than in a player. Convert them to SDR first if that matters."
            )
        if self.store.problem:
            template = (
                "Some indexes are kept in memory only, and the next run will build them again "
                "({problem}). Set {@index_dir} to another folder."
            )
            yield Message(template, problem=self.store.problem)


def _by_video(clips: Sequence[Clip]) -> tuple[list[Video], Callable[[int], Sequence[int]]]:
    """Return the videos in order of first mention, and what gives the numbers of each one's clips.

    A list for each video would keep the garbage collector busy.
    """
    places: dict[Video, int] = {}
    own_places = np.array([places.setdefault(video_of(clip), len(places)) for clip in clips])
    numbers = own_places.argsort(kind="stable").data
    edges = np.append(0, np.bincount(own_places).cumsum()).data
    return list(places), lambda place: numbers[edges[place] : edges[place + 1]]
