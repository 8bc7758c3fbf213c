"""Choosing a backend for each file."""

import logging
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuload._common.errors import BadVideoError
from gpuload._common.messages import Message
from gpuload._common.wording import counted
from gpuload.decode.base import Backend
from gpuload.decode.choices import GPU_BACKENDS, BackendOption
from gpuload.decode.planes import are_likely_smaller
from gpuload.decode.pyav import PyAVBackend
from gpuload.decode.reasons import Refusal, explain
from gpuload.index.summary import Traits
from gpuload.index.types import StreamInfo, VideoFile

_log = logging.getLogger("gpuload")

_FOR_PICTURES = PyAVBackend()


class Route(NamedTuple):
    backends: tuple[Backend, ...]
    """The first decodes the file, and the others are tried in turn on a clip that it fails on."""
    passed: tuple[Refusal, ...]
    """Why the backends before the first did not take it."""


class Router:
    """Gives each file to the first of ``choices`` that will take it."""

    def __init__(self, option: BackendOption, choices: Sequence[Backend | Refusal]) -> None:
        self._option = option
        self._choices = choices
        self._lock = threading.Lock()
        self._has_left_gpu = False
        self._by_kind: dict[tuple[Traits, int], Route] = {}
        self.routes: dict[VideoFile, Route] = {}
        self.refusals: set[Refusal] = set()

    def add(self, file: VideoFile, traits: Traits, scaled_pixels: int) -> None:
        """Settle a file's route, or raise if no backend will take it."""
        kind = traits, scaled_pixels
        if (route := self._by_kind.get(kind)) is None:
            route = self._by_kind[kind] = self._route(traits, scaled_pixels)
        self.routes[file] = route

    def share_memory(self) -> None:
        """Once all the files are added, let the GPU backends that have any share one cap."""
        in_use = [backend for backend in self._streams() if backend.uses_gpu]
        for backend in in_use:
            backend.max_bytes //= len(in_use)

    def leave_gpu(self, cause: str) -> None:
        """Move to the CPU every file that can go there, and free the decoders' memory."""
        with self._lock:
            if self._has_left_gpu:
                return
            self._has_left_gpu = True
            self._by_kind.clear()
            for file, ((first, *rest), passed) in self.routes.items():
                if first.uses_gpu and rest:
                    refusal = Refusal(first.name, "out of memory")
                    self.routes[file] = Route(tuple(rest), (*passed, refusal))
            self.release()
        _log.warning(
            "gpuload decodes on the CPU from now on, as the GPU's decoder ran out of memory (%s). "
            "Leave more of the GPU's memory free, or lower a loader's max_decode_bytes.",
            " ".join(cause.split())[:200],
        )

    def move_off(self, file: VideoFile, backend: Backend, reason: str) -> None:
        """Take a file from a backend that failed on it, if it is still there."""
        (first, *rest), passed = self.routes[file]
        if first is backend:
            self.routes[file] = Route(tuple(rest), (*passed, Refusal(backend.name, "failed")))
            _log.warning("gpuload decodes %s on the CPU from now on: %s", file.path, reason)

    def reasons(self) -> dict[str, dict[str, int]]:
        """Count the files by backend, and by why the backend before it did not take them."""
        counts: dict[str, Counter[str]] = {}
        for (backends, passed), files in Counter(self.routes.values()).most_common():
            # The first backend on the CPU is told why neither of the two on the GPU took a file.
            were_on_gpu = all(refusal.backend in GPU_BACKENDS for refusal in passed)
            why = self._why(passed if were_on_gpu else passed[-1:])
            counts.setdefault(backends[0].name, Counter())[why] += files
        return {name: dict(reasons) for name, reasons in counts.items()}

    def announce(self) -> None:
        """Where there was a choice, say in one sentence which backends were taken, and why."""
        if len(self._choices) > 1 and self.routes:
            files = {name: sum(counts.values()) for name, counts in self.reasons().items()}
            used = " and ".join(f"{name} for {counted(n, 'file')}" for name, n in files.items())
            routes = dict.fromkeys(self.routes.values())
            why = self._why(refusal for route in routes for refusal in route.passed)
            # A warning is the lowest level that shows with no logging set up.
            _log.warning("gpuload decodes with %s, because %s.", used, why)

    def peak_bytes(self, rows: int, slots: int, scaled_pixels: int) -> int:
        """Return the most memory that decoding batches of up to this size is expected to take."""
        return sum(
            backend.peak_bytes(streams, rows, slots, scaled_pixels)
            for backend, streams in self._streams().items()
        )

    def release(self) -> None:
        for choice in self._choices:
            if isinstance(choice, Backend):
                choice.release()

    def _streams(self) -> dict[Backend, set[StreamInfo]]:
        streams: dict[Backend, set[StreamInfo]] = {}
        for file, route in self.routes.items():
            streams.setdefault(route.backends[0], set()).add(file.stream)
        return streams

    def _route(self, traits: Traits, scaled_pixels: int) -> Route:
        takers: list[Backend] = []
        passed: list[Refusal] = []
        for choice in self._choices:
            if isinstance(choice, Refusal):
                answer: Backend | Refusal = choice
            elif takers and choice.uses_gpu:
                continue  # What has failed once may be damaged, which only the CPU would notice.
            else:
                answer = self._ask(choice, traits, scaled_pixels)
            if isinstance(answer, Backend):
                takers.append(answer)
            elif not takers:
                passed.append(answer)
        self.refusals.update(passed)
        if not takers and traits.stream.numbered:  # The option chooses among decoders of video.
            takers.append(_FOR_PICTURES)
        if not takers:
            raise BadVideoError(Message("{why}. Use {backend='auto'}.", why=explain(passed)))
        return Route(tuple(takers), tuple(passed))

    def _ask(self, backend: Backend, traits: Traits, scaled_pixels: int) -> Backend | Refusal:
        """Return the backend if it takes the file."""
        if backend.uses_gpu and self._has_left_gpu:
            return Refusal(backend.name, "out of memory")
        try:
            cause = backend.refusal(traits, scaled_pixels)
            if not cause and self._option == "auto":
                cause = backend.drawback(traits) or self._costs_more(backend, traits, scaled_pixels)
            if cause:
                cause = "it is a still picture" if traits.stream.still else cause
                cause = "it is a folder of pictures" if traits.stream.numbered else cause
                return Refusal(backend.name, "unfit file", cause)
            return backend.admit(traits) or backend
        except MemoryError as error:
            has_cpu = any(isinstance(own, Backend) and not own.uses_gpu for own in self._choices)
            if not (backend.uses_gpu and has_cpu):
                raise
            cause = str(error)
        self.leave_gpu(cause)
        return Refusal(backend.name, "out of memory")

    def _costs_more(self, backend: Backend, traits: Traits, scaled_pixels: int) -> str | None:
        """Say why a backend that would upload RGB should leave the file to one that need not."""
        has_planes = any(isinstance(own, Backend) and own.gives_planes for own in self._choices)
        uploads_rgb = not (backend.uses_gpu or backend.gives_planes)
        if has_planes and uploads_rgb and are_likely_smaller(traits.stream, scaled_pixels):
            return "it is fewer bytes to upload as YUV, which only pyav gives"
        return None

    def _why(self, passed: Iterable[Refusal]) -> str:
        is_auto = self._option == "auto"
        first_choice = "a trial decode on the GPU was right" if is_auto else "it was named"
        return str(explain(passed)) or first_choice
