"""What is settled once, before the first batch: indexes, backends and each clip's size."""

import warnings
from collections.abc import Iterator
from threading import Event

import numpy as np
import torch

from gpuload._common.errors import BadVideoError
from gpuload._common.messages import Message
from gpuload.batch.transfer import DeviceTransfer
from gpuload.clips.clip import video_of
from gpuload.clips.errors import ClipError, UnreadClipError, as_clip_error, message_of, reason_of
from gpuload.decode.choices import make_backends
from gpuload.decode.routing import Router
from gpuload.fetch.packets import fetch
from gpuload.fetch.types import Fetched, Request
from gpuload.index.store import IndexStore
from gpuload.index.summary import Traits
from gpuload.index.types import Integers, VideoFile, VideoIndex
from gpuload.loader.video.settings import Settings
from gpuload.loader.video.trial import fetch_trial
from gpuload.sources.locations import Video


class IndexedClips:
    """Making one indexes and checks every file. Only a few indexes are in memory at any time."""

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings, clips, threads = settings, settings.clips, settings.runtime.threads
        self.store = IndexStore(
            settings.index_dir, settings.max_frame_pixels, settings.runtime.timeout_s
        )
        backends = make_backends(
            settings.backend, device, fetch_trial, settings.max_decode_bytes, threads
        )
        self.router = Router(settings.backend, backends)
        self.transfer = DeviceTransfer(device)
        self.files: dict[Video, VideoFile] = {}
        self.extents: Integers = np.zeros((len(clips), 3), np.int64)
        """Each clip's frames, height and width in a batch, or zeros if it is in ``errors``."""
        self.errors: dict[int, ClipError] = {}
        """The clips that cannot be loaded, by their numbers."""
        self.clamped = self.overlong = self._outrunning_proxy = 0
        self.longest = 0
        """The most frames in a clip before it is shortened."""

        numbers_by_video: dict[Video, list[int]] = {}
        for number, clip in enumerate(clips):
            numbers_by_video.setdefault(video_of(clip), []).append(number)
        with self.store.get_many(numbers_by_video, threads) as waits:
            for (video, numbers), wait in zip(numbers_by_video.items(), waits, strict=True):
                try:
                    with as_clip_error(clips[numbers[0]], storage_too=True):
                        self._add(video, wait(), numbers)
                except UnreadClipError:
                    raise  # Skipping it would last for every epoch, and on this rank alone.
                except ClipError as error:
                    self.errors |= {n: ClipError(clips[n], reason_of(error)) for n in numbers}
        self.router.share_memory()

    def fetch(self, request: Request, stopping: Event) -> Fetched:
        return fetch(request, self.store.index_of(request.file), stopping)

    def announce(self) -> None:
        """Say, once, what the user may not expect."""
        for note in self._notes():
            warnings.warn(note, stacklevel=5)
        self.router.announce()

    def _add(self, video: Video, index: VideoIndex, numbers: list[int]) -> None:
        """Route one file, and note the extents of its clips."""
        sampling, file = self.settings.planner.sampling, self.store.file_of(index)
        height, width = self.settings.planner.geometry.output_size(*index.stream.upright_size)
        self.router.add(file, Traits.of(index), height * width)
        self.files[video] = file
        counts = {}
        for number in numbers:
            clip = self.settings.clips[number]
            try:
                counts[number] = sampling.count(clip, index)
            except BadVideoError as error:
                self.errors[number] = ClipError(clip, message_of(error))
            else:
                self.clamped += sampling.is_clamped(clip, index)
                self._outrunning_proxy += sampling.outruns_proxy(clip, index)
        longest = max(counts.values(), default=0)
        most, good = sampling.most or longest, list(counts)
        self.extents[good, 0] = [min(count, most) for count in counts.values()]
        self.extents[good, 1:] = height, width
        self.overlong += sum(count > most for count in counts.values())
        self.longest = max(self.longest, longest)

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
