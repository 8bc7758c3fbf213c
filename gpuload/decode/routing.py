"""Choosing a backend for each file."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, NamedTuple

import torch

from gpuload._common.errors import BackendError, BadVideoError
from gpuload._common.messages import Message
from gpuload._common.wording import counted
from gpuload.decode.base import Backend
from gpuload.decode.dali import DaliBackend
from gpuload.decode.decord import DecordBackend
from gpuload.decode.pyav import PyAVBackend
from gpuload.decode.reasons import Refusal, explain
from gpuload.decode.trial import FetchTrial
from gpuload.index.types import VideoFile, VideoIndex

BackendName = Literal["auto", "dali", "decord", "pyav"]

_AUTO_TRIES_DALI_ON = ("cuda",)
_log = logging.getLogger("gpuload")


class Route(NamedTuple):
    backends: tuple[Backend, ...]
    """The first decodes the file, and the others are tried in turn on a clip that it fails on."""
    passed: tuple[Refusal, ...]
    """Why the backends before the first did not take it."""


class Router:
    """Gives each file to the named backend, or for ``auto`` to the first that will take it."""

    def __init__(
        self,
        name: BackendName,
        device: torch.device,
        fetch_trial: FetchTrial,
        max_decode_bytes: int,
        threads: int,
    ) -> None:
        makers: dict[str, Callable[[], Backend]] = {
            DaliBackend.name: partial(DaliBackend, device, fetch_trial, max_decode_bytes, threads),
            DecordBackend.name: DecordBackend,
            PyAVBackend.name: PyAVBackend,
        }
        self._auto = name == "auto"
        self._choices: list[Backend | Refusal] = []
        """Each backend in the order of preference, or why it cannot run."""
        self.routes: dict[VideoFile, Route] = {}
        self.refusals: set[Refusal] = set()
        if self._auto and device.type not in _AUTO_TRIES_DALI_ON:
            cause = f"device is '{device}'" if torch.cuda.is_available() else "there is no CUDA GPU"
            self._choices.append(Refusal(DaliBackend.name, "cannot run", cause))
            del makers[DaliBackend.name]
        for own in makers if self._auto else [name]:
            try:
                self._choices.append(makers[own]())
            except BackendError as error:
                if not self._auto:
                    template = "{backend=} cannot run: {error}. Or use {backend='auto'}."
                    raise BackendError(Message(template, backend=name, error=error)) from error
                self._choices.append(Refusal(own, "cannot run", str(error)))

    def add(self, file: VideoFile, index: VideoIndex, scaled_pixels: int) -> None:
        """Ask each backend about a file and settle its route, or raise if none will take it."""
        takers: list[Backend] = []
        passed: list[Refusal] = []
        for choice in self._choices:
            answer = choice if isinstance(choice, Refusal) else _ask(choice, index, scaled_pixels)
            if isinstance(answer, Backend):
                takers.append(answer)
            elif not takers:
                passed.append(answer)
        self.refusals.update(passed)
        if not takers:
            raise BadVideoError(Message("{why}. Use {backend='auto'}.", why=explain(passed[-1:])))
        self.routes[file] = Route(tuple(takers), tuple(passed))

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
            counts.setdefault(backends[0].name, Counter())[self._why(passed[-1:])] += files
        return {name: dict(reasons) for name, reasons in counts.items()}

    def announce(self) -> None:
        """Say in one sentence which backends ``auto`` took, and why."""
        if self._auto and self.routes:
            files = {name: sum(counts.values()) for name, counts in self.reasons().items()}
            used = " and ".join(f"{name} for {counted(n, 'file')}" for name, n in files.items())
            why = self._why(refusal for route in self.routes.values() for refusal in route.passed)
            # A warning is the lowest level that shows with no logging set up.
            _log.warning("gpuload decodes with %s, because %s.", used, why)

    def peak_bytes(self, rows: int, slots: int, scaled_pixels: int) -> int:
        """Return the most memory that decoding batches of up to this size is expected to take."""
        kinds = {(route.backends[0], file.stream) for file, route in self.routes.items()}
        peaks = (first.peak_bytes(stream, rows, slots, scaled_pixels) for first, stream in kinds)
        return max(peaks, default=0)

    def release(self) -> None:
        for choice in self._choices:
            if isinstance(choice, Backend):
                choice.release()

    def _why(self, passed: Iterable[Refusal]) -> str:
        first_choice = "a trial decode on the GPU was right" if self._auto else "it was named"
        return str(explain(passed)) or first_choice


def _ask(backend: Backend, index: VideoIndex, scaled_pixels: int) -> Backend | Refusal:
    """Return the backend if it takes the file."""
    if cause := backend.refusal(index, scaled_pixels):
        cause = "it is a still picture" if index.stream.still else cause
        return Refusal(backend.name, "unfit file", cause)
    return backend.admit(index.stream) or backend
