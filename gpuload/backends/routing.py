"""Choosing a backend for each file."""

from collections import Counter
from collections.abc import Callable, Iterable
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
        self._backends: dict[str, Backend | str] = {}
        """Each backend in the order of preference, or why it cannot run."""
        self._routes: Counter[tuple[str, tuple[str, ...]]] = Counter()
        if self._auto and device.type != "cuda":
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

    def route(self, index: VideoIndex) -> tuple[Backend, ...]:
        """Return the file's backend. With ``auto``, PyAV follows, for clips that it fails on."""
        passed = []
        for name, backend in self._backends.items():
            if isinstance(backend, str):
                passed.append(backend)
            elif (refusal := backend.refusal(index)) is None:
                self._routes[name, tuple(passed)] += 1
                last = self._backends["pyav"] if self._auto else backend
                return (backend,) if last is backend or isinstance(last, str) else (backend, last)
            else:
                passed.append(f"{name} cannot read a file exactly if {refusal}")
        raise BadVideoError(f"{passed[-1]}. Use backend='auto'.")

    def reasons(self) -> dict[str, dict[str, int]]:
        """Count the files by backend, and by why the backend before it did not take them."""
        counts: dict[str, Counter[str]] = {}
        for (name, passed), files in self._routes.most_common():
            counts.setdefault(name, Counter())[self._why(passed[-1:])] += files
        return {name: dict(reasons) for name, reasons in counts.items()}

    def explain(self) -> str | None:
        """Say in one sentence which backends ``auto`` took, and why."""
        if not (self._auto and self._routes):
            return None
        used = [f"{name} for {_files(sum(n.values()))}" for name, n in self.reasons().items()]
        passed = dict.fromkeys(reason for _, reasons in self._routes for reason in reasons)
        return f"gpuload decodes with {' and '.join(used)}, because {self._why(passed)}."

    def _why(self, passed: Iterable[str]) -> str:
        first_choice = "a trial decode on the GPU was right" if self._auto else "it was named"
        return ", and ".join(passed) or first_choice

    def release(self) -> None:
        for backend in self._backends.values():
            if isinstance(backend, Backend):
                backend.release()


def _files(count: int) -> str:
    return f"{count} file{'s' * (count != 1)}"
