"""Choosing a backend for each file."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Literal

import torch

from gpuload.backends.base import Backend
from gpuload.backends.dali import DaliBackend
from gpuload.backends.decord import DecordBackend
from gpuload.backends.pyav import PyAVBackend
from gpuload.errors import BackendError, BadVideoError
from gpuload.index import VideoIndex

BackendName = Literal["auto", "dali", "decord", "pyav"]


class Router:
    """Gives each file to the named backend, or for ``auto`` to the first that will take it."""

    def __init__(
        self, name: BackendName, device: torch.device, *, batch_size: int, threads: int
    ) -> None:
        makers: dict[str, Callable[[], Backend]] = {
            "dali": partial(DaliBackend, device, max_samples=batch_size, threads=threads),
            "decord": DecordBackend,
            "pyav": PyAVBackend,
        }
        self._auto = name == "auto"
        self._backends: list[Backend] = []
        self._unavailable: list[str] = []
        self._refusals: Counter[tuple[str, str]] = Counter()
        self.files: Counter[str] = Counter()
        """How many files each backend was given."""
        if self._auto and device.type != "cuda":
            del makers["dali"]
            cause = f"device is '{device}'" if torch.cuda.is_available() else "there is no CUDA GPU"
            self._unavailable.append(cause)
        for make in makers.values() if self._auto else [makers[name]]:
            try:
                self._backends.append(make())
            except BackendError as error:
                if not self._auto:
                    message = f"backend={name!r} cannot run: {error}. Or use backend='auto'."
                    raise BackendError(message) from error
                self._unavailable.append(str(error))

    def route(self, index: VideoIndex) -> Backend:
        for backend in self._backends:
            reason = backend.refusal(index)
            if reason is None:
                self.files[backend.name] += 1
                return backend
            self._refusals[backend.name, reason] += 1
        raise BadVideoError(
            f"backend={backend.name!r} cannot read it exactly: {reason}. Use backend='auto'."
        )

    def explain(self) -> str:
        """Say in one sentence which backends ``auto`` took, and why."""
        used = [f"{name} for {_files(count)}" for name, count in self.files.most_common()]
        reasons = self._unavailable + [
            f"{name} passes on {_files(count)} ({reason})"
            for (name, reason), count in self._refusals.items()
        ]
        why = " and ".join(reasons) if reasons else "a trial decode on the GPU was right"
        return f"gpuload decodes with {' and '.join(used)}, because {why}."

    def release(self) -> None:
        for backend in self._backends:
            backend.release()


def _files(count: int) -> str:
    return f"{count} file{'s' * (count != 1)}"
