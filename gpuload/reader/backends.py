"""The backends that all of a process's readers share, so that none pays for their start."""

import os
from functools import cache

import torch

from gpuload._common.workers import default_threads
from gpuload.batch.transfer import DeviceTransfer
from gpuload.decode.base import Backend
from gpuload.decode.choices import GPU_BACKENDS, BackendOption, make_backends
from gpuload.decode.reasons import Refusal
from gpuload.decode.routing import Router
from gpuload.trial_clips import fetch_trial

_DECODE_BYTES = 1 << 30
"""The GPU memory that each GPU backend may use."""


def new_router(option: BackendOption, device: torch.device) -> tuple[Router, DeviceTransfer]:
    backends, transfer = _shared(option, device, os.getpid())
    return Router(option, backends), transfer


@cache
def _shared(
    option: BackendOption, device: torch.device, process: int
) -> tuple[list[Backend | Refusal], DeviceTransfer]:
    """A forked child makes its own, and keeps its parent's, as freeing those could hang it."""
    if option == "auto":  # decord is left out, as it is slower to start and to decode.
        names: BackendOption = (*GPU_BACKENDS, "pyav")  # type: ignore[assignment]
        option = names if device.type == "cuda" else "pyav"
    backends = make_backends(option, device, fetch_trial, _DECODE_BYTES, default_threads())
    return backends, DeviceTransfer(device)
