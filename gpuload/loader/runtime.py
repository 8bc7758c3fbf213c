"""How batches reach the loop: on which device, and with how many threads."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from gpuload._common import checks
from gpuload._common.messages import Message
from gpuload._common.quoting import brief
from gpuload._common.workers import default_threads


@dataclass(frozen=True, slots=True)
class RuntimeOptions:
    """The options that every loader has, and that change no batch's rows."""

    device: torch.device | None
    num_workers: int | None
    prefetch: int
    transform: Callable[[Any], Any] | None
    timeout_s: float | None

    def __post_init__(self) -> None:
        checks.integer("num_workers", self.num_workers, minimum=0, optional=True)
        checks.integer("prefetch", self.prefetch, minimum=0)
        valid = self.transform is None or callable(self.transform)
        checks.require(valid, "transform", self.transform, "a function of a Batch, or None")
        check_timeout(self.timeout_s)

    @property
    def threads(self) -> int:
        return default_threads() if self.num_workers is None else self.num_workers


def check_timeout(timeout_s: float | None) -> None:
    valid = timeout_s is None or (checks.is_number(timeout_s) and timeout_s > 0)
    checks.require(valid, "timeout_s", timeout_s, "a number above 0, or None")


def parse_device(device: torch.device | str | int | None) -> torch.device | None:
    try:
        if checks.is_integer(device):
            device = f"cuda:{device}"
        return None if device is None else torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            "device must be 'cpu', 'cuda', 'cuda:1', another torch device or None, "
            f"got {brief(device)}."
        ) from error


def settle_device(device: torch.device | None) -> torch.device:
    if device is None:
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if device.type != "cuda":
        return device
    if (device.index or 0) >= torch.cuda.device_count():
        template = (
            "{device=} was asked for, but torch sees {count} CUDA devices. "
            "Use {device='cpu'}, or check the driver and that torch is a CUDA build."
        )
        raise RuntimeError(Message(template, device=str(device), count=torch.cuda.device_count()))
    torch.cuda.init()
    if device.index is not None:
        return device
    current, local_rank = torch.cuda.current_device(), int(os.environ.get("LOCAL_RANK", "0"))
    if current == 0 and 0 < local_rank < torch.cuda.device_count():
        template = (
            "Local rank {rank} is loading onto cuda:0, as rank 0 does. Call "
            "torch.cuda.set_device({rank}) before using the loader, or give it {device=}."
        )
        warnings.warn(Message(template, rank=local_rank), stacklevel=5)
    return torch.device("cuda", current)
