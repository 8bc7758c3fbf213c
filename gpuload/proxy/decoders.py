"""Which backend decodes each source. Whatever another refuses or fails on goes to PyAV."""

import logging
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

import torch

from gpuload.clips.clip import Clip
from gpuload.clips.errors import ClipError
from gpuload.decode.base import Backend
from gpuload.decode.choices import BackendOption, make_backends
from gpuload.decode.pyav import PyAVBackend
from gpuload.decode.routing import Router
from gpuload.decode.scaler import Scaler
from gpuload.fetch.types import RowPart
from gpuload.index.summary import Traits
from gpuload.index.types import StreamInfo, VideoFile, VideoIndex
from gpuload.trial_clips import fetch_trial

_log = logging.getLogger("gpuload")

_DECODE_BYTES = 2 << 30
"""The GPU memory that each GPU backend may use."""


class _PlanarPyAV(PyAVBackend):
    """Scaling to planar RGB is quicker, and rounds truly. Packed RGB comes out a level too dark."""

    def cropper(self, part: RowPart, stream: StreamInfo) -> Scaler:
        return Scaler(part.crop, len(part.frames), scales_to_planes=True)


class Decoders:
    """Threads may share it. Make it in the caller's, which knows the current CUDA device."""

    def __init__(self, option: BackendOption, threads: int) -> None:
        device = _own_device()
        tried = _auto(device) if option == "auto" else option
        named = make_backends(tried, device, fetch_trial, _DECODE_BYTES, threads)
        before_pyav = takewhile(lambda choice: not isinstance(choice, PyAVBackend), named)
        self._router = Router(option, [*before_pyav, _PlanarPyAV()])
        self._lock = threading.Lock()

    def try_each(
        self, clip: Clip, index: VideoIndex, pixels: int, make: Callable[[Backend], None]
    ) -> None:
        """Call ``make`` with each of the file's backends in turn, until it does not fail.

        The next starts afresh, as a file that has failed once may be damaged in other places.
        """
        file = replace(VideoFile.of(index), named=clip.path)  # The index may be that of a copy.
        router = self._router
        with self._lock:
            router.add(file, Traits.of(index), pixels)
            *others, last = router.routes[file].backends
        failures: dict[Backend, str] = {}
        for backend in others:
            if backend not in router.routes[file].backends:
                continue  # Meanwhile, another file has found the GPU's memory too small.
            try:
                make(backend)
                break
            except ClipError as error:
                failures[backend] = error.reason
                continue
            except MemoryError as error:
                if not backend.uses_gpu:
                    raise
                cause = str(error)
            with self._lock:  # Until now, the traceback has held the failed decoder.
                router.leave_gpu(cause)
        else:
            make(last)
        for backend, reason in failures.items():
            router.move_off(file, backend, reason)

    def announce(self) -> None:
        self._router.announce()
        if any(route.backends[0].uses_gpu for route in self._router.routes.values()):
            _log.warning(
                "A GPU passes damage that the CPU would refuse. If you doubt these videos, check "
                "them with `gpuload inspect --decode`, and delete the proxies of any that fail."
            )

    def release(self) -> None:
        self._router.release()


def _own_device() -> torch.device:
    """Choose without starting CUDA. A script often caches before it sets its rank's device."""
    if torch.cuda.is_initialized():
        return torch.device("cuda", torch.cuda.current_device())
    if count := torch.cuda.device_count():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")) % count)
    return torch.device("cpu")


def _auto(device: torch.device) -> BackendOption:
    """DALI's errors of colour would stay in the proxy, and decord is slower than PyAV."""
    return ("nvdec", "pyav") if device.type == "cuda" else "pyav"
