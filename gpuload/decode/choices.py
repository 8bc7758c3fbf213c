"""From the ``backend`` option to the backends that are tried, in order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, get_args

import torch

from gpuload._common import checks
from gpuload._common.errors import BackendError
from gpuload._common.messages import Message
from gpuload.decode.base import Backend
from gpuload.decode.dali import DaliBackend
from gpuload.decode.decord import DecordBackend
from gpuload.decode.nvdec import NvdecBackend
from gpuload.decode.pyav import PyAVBackend
from gpuload.decode.reasons import Refusal, explain
from gpuload.decode.trial import FetchTrial

BackendName = Literal["auto", "dali", "nvdec", "decord", "pyav"]
BackendOption = BackendName | tuple[BackendName, ...]

BACKENDS: tuple[BackendName, ...] = get_args(BackendName)[1:]
"""They are in the order of ``auto``."""
GPU_BACKENDS = (DaliBackend.name, NvdecBackend.name)

_AUTO_ON_GPU = {"cuda": GPU_BACKENDS}
"""The GPU backends that ``auto`` tries, by the type of the batches' device."""
_CONVERTING_DEVICES = ("cuda",)
"""The types of device that convert YUV planes for less than it costs the host."""


def parse_backend(option: BackendName | Sequence[BackendName]) -> BackendOption:
    if isinstance(option, str):
        checks.one_of("backend", option, get_args(BackendName))
        return option
    names: Any = tuple(option) if isinstance(option, Sequence) else ()
    valid = bool(names) and all(name in BACKENDS and names.count(name) == 1 for name in names)
    expected = f"a name, or a sequence with each of {', '.join(map(repr, BACKENDS))} at most once"
    checks.require(valid, "backend", option, expected)
    parsed: BackendOption = names if len(names) > 1 else names[0]
    return parsed


def make_backends(
    option: BackendOption,
    device: torch.device,
    fetch_trial: FetchTrial,
    max_decode_bytes: int,
    threads: int,
    *,
    views_differ_in_scale: bool = False,
) -> list[Backend | Refusal]:
    """Return each backend, or why it cannot run. Raise if none can."""
    on_gpu = device, fetch_trial, max_decode_bytes, threads
    makers: dict[str, Callable[[], Backend]] = {
        DaliBackend.name: partial(DaliBackend, *on_gpu),
        NvdecBackend.name: partial(NvdecBackend, *on_gpu),
        DecordBackend.name: partial(DecordBackend, views_differ_in_scale=views_differ_in_scale),
        PyAVBackend.name: partial(PyAVBackend, gives_planes=device.type in _CONVERTING_DEVICES),
    }
    names = BACKENDS if option == "auto" else (option,) if isinstance(option, str) else option
    untried = set(GPU_BACKENDS) - set(_AUTO_ON_GPU.get(device.type, ()))
    choices: list[Backend | Refusal] = []
    for name in names:
        if option == "auto" and name in untried:
            cause = f"device is '{device}'" if torch.cuda.is_available() else "there is no CUDA GPU"
            choices.append(Refusal(name, "cannot run", cause))
            continue
        try:
            choices.append(makers[name]())
        except BackendError as error:
            choices.append(Refusal(name, "cannot run", str(error)))
        except MemoryError:  # There is no room on the GPU even for a context.
            choices.append(Refusal(name, "out of memory"))
    refusals = [choice for choice in choices if isinstance(choice, Refusal)]
    if len(refusals) == len(choices):
        template = "{backend=} cannot run: {why}. Or use {backend='auto'}."
        why = explain(refusals)
        raise BackendError(Message(template, backend=option, why=why)) from BackendError(why)
    return choices
