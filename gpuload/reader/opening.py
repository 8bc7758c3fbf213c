"""What is settled before a reader's first read: its index, its crop and its backends."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch

from gpuload._common import checks
from gpuload._common.errors import BadVideoError, ChangedFileError
from gpuload._common.quoting import brief
from gpuload._common.workers import call_watched
from gpuload.clips.clip import Clip, video_of
from gpuload.clips.errors import ClipError, as_clip_error, with_reason
from gpuload.decode.choices import BackendOption
from gpuload.index.singles import Single, single_index
from gpuload.index.store import is_paged
from gpuload.index.types import VideoFile, VideoIndex
from gpuload.loader.runtime import settle_device
from gpuload.plan.geometry import Geometry
from gpuload.plan.randomness import NO_CHANCE
from gpuload.reader.backends import new_router
from gpuload.reader.reading import RoutedVideo
from gpuload.sources.in_memory import InMemory
from gpuload.sources.locations import Location, is_location
from gpuload.sources.versions import CHANGED

T = TypeVar("T")


class OpenVideo:
    """Making one indexes the video and routes it. A copy in another process routes it again."""

    def __init__(
        self,
        clip: Clip,
        geometry: Geometry,
        backend: BackendOption,
        device: torch.device | None,
        directory: Location | None,
        timeout_s: float | None,
    ) -> None:
        self.clip, self._backend, self._device = clip, backend, device
        self._directory, self._timeout_s = directory, timeout_s
        with _naming(clip):
            index, self.summary, problem = self._find_index()
            _check(index, problem)
            geometry.output_size(*index.stream.upright_size)
            self.crop = geometry.choose(*index.stream.upright_size, NO_CHANCE)
            self._fingerprint = index.fingerprint
            self._whole_index = None if is_paged(index) else index
            """One that reads its pages from disk is not copied, but found again."""
            self._routed: RoutedVideo | None = self._route(index)

    def look_up(self, question: Callable[[VideoIndex], T]) -> T:
        with _naming(self.clip):
            return self._watched(partial(question, self._in_this_process().index))

    def read(self, frames: np.ndarray) -> torch.Tensor:
        with _naming(self.clip):
            return self._in_this_process().read(frames, self._timeout_s)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_routed": None}

    def _in_this_process(self) -> RoutedVideo:
        if self._routed is None or self._routed.process != os.getpid():
            index = self._whole_index or self._find_index()[0]
            if index.fingerprint != self._fingerprint:
                raise ChangedFileError(CHANGED)
            self._routed = self._route(index)
        return self._routed

    def _find_index(self) -> Single:
        return self._watched(partial(single_index, video_of(self.clip), self._directory))

    def _route(self, index: VideoIndex) -> RoutedVideo:
        router, transfer = new_router(self._backend, settle_device(self._device))
        file = VideoFile.of(index)
        router.add(file, self.summary.traits, self.crop.y.length * self.crop.x.length)
        return RoutedVideo(self.clip, file, index, self.crop, router, transfer, os.getpid())

    def _watched(self, task: Callable[[], T]) -> T:
        return call_watched(task, self._timeout_s) if self._timeout_s else task()


def whole_clip(source: Any, frame_rate: float | None) -> Clip:
    """Its path is absolute, so that the working directory may change."""
    if isinstance(source, bytes | bytearray | memoryview):
        checks.require(frame_rate is None, "frame_rate", frame_rate, "None for bytes")
        return Clip(InMemory.of(bytes(source)))
    if not is_location(source):
        raise TypeError(
            f"source must be a path, a URL or bytes, got {brief(source)}. Of a Clip, give its "
            "path and frame_rate, and of an open file, its read()."
        )
    clip = Clip(source, frame_rate=frame_rate)
    whole = clip.path.absolute()
    return clip if whole is clip.path else Clip(whole, frame_rate=frame_rate)


@contextmanager
def _naming(clip: Clip) -> Iterator[None]:
    """The stages' advice is worded for a loader."""
    try:
        with as_clip_error(clip, storage_too=True):
            yield
    except ClipError as error:
        reason = error.reason.replace("a new loader", "a new reader")
        raise with_reason(error, reason) from error.__cause__


def _check(index: VideoIndex, problem: str | None) -> None:
    """The warnings name no video, so that a dataset's readers show each only once."""
    if index.damage:
        raise BadVideoError(
            f"{index.damage}, and only its first {index.duration_s:.3f} s can be read. "
            "Replace the file, or give a VideoLoader a clip with an end_s within that."
        )
    if index.stream.hdr:
        note = "A video is HDR. It is not tone-mapped, so it looks paler than in a player."
        warnings.warn(note, stacklevel=4)
    if problem:
        note = f"Indexes will be built again ({problem}). Set index_dir to another folder."
        warnings.warn(note, stacklevel=4)
