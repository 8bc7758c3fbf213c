"""Why DALI cannot decode on this machine's GPU, and what to do about it."""

import importlib
import re

import torch

from gpuload._common.errors import BackendError
from gpuload.decode.driver import DECODE, driver_cuda_version, require_library
from gpuload.decode.trial import NO_ENGINE

_LACKS_ENGINE = re.compile(
    "not supported on this GPU|Failed to create video decoder|CUDA_ERROR_(NO_DEVICE|NOT_SUPPORTED)"
)


def require_dali(device: torch.device) -> None:
    """Raise for what can be known without decoding."""
    if device.type not in ("cpu", "cuda"):
        raise BackendError(f"DALI runs on 'cuda' or 'cpu', not on {device.type!r}")
    driver = driver_cuda_version()
    try:
        dali = importlib.import_module("nvidia.dali")
    except (ImportError, OSError) as error:
        raise BackendError(
            f"DALI cannot be imported ({error}; on Linux, install gpuload's "
            f"`cuda{13 if driver and driver[0] >= 13 else 12}` extra)"
        ) from error
    if device.type == "cpu":
        return
    built_for = int(str(dali.__cuda_version__)[:2])
    if driver and driver[0] < built_for:
        fix = "update the driver"
        if driver[0] == 12:
            fix = f"uninstall nvidia-dali-cuda{built_for}0 and install gpuload's `cuda12` extra"
        raise BackendError(
            f"DALI is built for CUDA {built_for} and the driver for {driver[0]} ({fix})"
        )
    require_library(DECODE)


def trial_summary(error: Exception) -> str:
    """Say why a clip that is known to be good failed."""
    if _LACKS_ENGINE.search(str(error)):
        return NO_ENGINE
    return summary(error)


def summary(error: Exception) -> str:
    """Return the cause, without the Python traceback and the C++ one that DALI wraps it in."""
    text = str(error).rpartition("encountered:")[2].partition("C++ context")[0]
    return " ".join(text.partition("Stacktrace")[0].split())[:300]
