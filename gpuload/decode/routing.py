"""Choosing a backend for each file."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, NamedTuple

import torch

from gpuload._common.errors import BackendError, BadVideoError
from gpuload.clips.errors import ClipError
from gpuload.decode.base import Backend, HostBackend
from gpuload.decode.dali import DaliBackend
from gpuload.decode.decord import DecordBackend
from gpuload.decode.pyav import PyAVBackend
from gpuload.index import VideoFile, VideoIndex

BackendName = Literal["auto", "dali", "decord", "pyav"]

_AUTO_TRIES_DALI_ON = ("cuda",)
_WHEN = " does not take a file when "
_log = logging.getLogger("gpuload")


class Route(NamedTuple):
    backends: tuple[Backend, ...]
    """The first decodes the file, and the others are tried in turn on a clip that it fails on."""
    passed: tuple[str, ...]
    """Why the backends before the first did not take it."""


class Router:
    """Gives each file to the named backend, or for ``auto`` to the first that will take it."""

    def __init__(
        self, name: BackendName, device: torch.device, *, max_decode_bytes: int, threads: int
    ) -> None:
        makers: dict[str, Callable[[], Backend]] = {
            "dali": partial(DaliBackend, device, max_bytes=max_decode_bytes, threads=threads),
            "decord": DecordBackend,
            "pyav": PyAVBackend,
        }
        self._auto = name == "auto"
        self._backends: dict[str, Backend | str] = {}
        """Each backend in the order of preference, or why it cannot run."""
        self.routes: dict[VideoFile, Route] = {}
        if self._auto and device.type not in _AUTO_TRIES_DALI_ON:
            cause = f"device is '{device}'" if torch.cuda.is_available() else "there is no CUDA GPU"
            self._backends["dali"] = cause
        for own in makers if self._auto else [name]:
            try:
                self._backends[own] = self._backends.get(own) or makers[own]()
            except BackendError as error:
                if not self._auto:
                    message = f"backend={name!r} cannot run: {error}. Or use backend='auto'."
                    raise BackendError(message) from error
                self._backends[own] = str(error)

    def add(self, file: VideoFile, index: VideoIndex, scaled_pixels: int) -> None:
        """Route a file whose pictures have ``scaled_pixels`` in a batch, or raise."""
        takers: list[Backend] = []
        passed = []
        for name, backend in self._backends.items():
            if isinstance(backend, str):
                reason = backend
            elif refusal := backend.refusal(index, scaled_pixels):
                reason = name + _WHEN + ("it is a still picture" if index.stream.still else refusal)
            else:
                takers.append(backend)
                continue
            if not takers:
                passed.append(reason)
        if not takers:
            raise BadVideoError(f"{passed[-1]}. Use backend='auto'.")
        self.routes[file] = Route(tuple(takers), tuple(passed))

    def rescued(self, file: VideoFile, backend: Backend, error: ClipError) -> None:
        """Another backend has decoded what this one failed on.

        A failure on the GPU costs a whole run and a new pipeline, so the file leaves it for good.
        """
        (first, *rest), passed = self.routes[file]
        if first is backend and not isinstance(backend, HostBackend):
            self.routes[file] = Route(tuple(rest), (*passed, f"{backend.name} failed on the file"))
            _log.warning("gpuload decodes %s on the CPU from now on: %s", file.path, error.reason)

    def reasons(self) -> dict[str, dict[str, int]]:
        """Count the files by backend, and by why the backend before it did not take them."""
        counts: dict[str, Counter[str]] = {}
        for (backends, passed), files in Counter(self.routes.values()).most_common():
            counts.setdefault(backends[0].name, Counter())[self._why(passed[-1:])] += files
        return {name: dict(reasons) for name, reasons in counts.items()}

    def announce(self) -> None:
        """Say in one sentence which backends ``auto`` took, and why."""
        if self._auto and self.routes:
            used = [f"{name} for {_files(sum(n.values()))}" for name, n in self.reasons().items()]
            passed = dict.fromkeys(why for route in self.routes.values() for why in route.passed)
            # A warning is the lowest level that shows with no logging set up.
            _log.warning(
                "gpuload decodes with %s, because %s.", " and ".join(used), self._why(passed)
            )

    def peak_bytes(self, rows: int, steps: int, scaled_pixels: int) -> int:
        """The most memory that decoding batches of up to this size is expected to take."""
        kinds = {(route.backends[0], file.stream) for file, route in self.routes.items()}
        peaks = (
            backend.peak_bytes(stream, rows, steps, scaled_pixels) for backend, stream in kinds
        )
        return max(peaks, default=0)

    def release(self) -> None:
        for backend in self._backends.values():
            if isinstance(backend, Backend):
                backend.release()

    def _why(self, passed: Iterable[str]) -> str:
        first_choice = "a trial decode on the GPU was right" if self._auto else "it was named"
        causes: dict[str, list[str]] = {}  # So that each backend is named once.
        for reason in passed:
            subject, when, cause = reason.partition(_WHEN)
            causes.setdefault(subject + when, []).append(cause)
        clauses = (start + ", or ".join(own) for start, own in causes.items())
        return ", and ".join(clauses) or first_choice


def _files(count: int) -> str:
    return f"{count} file{'s' * (count != 1)}"
