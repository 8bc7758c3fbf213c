"""Why DALI cannot decode on this machine's GPU, and what to do about it."""

import ctypes
import importlib
import re

import torch

from gpuload._common.errors import BackendError

_NO_ENGINE = re.compile(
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
    if _library("libnvcuvid.so.1") is None:
        raise BackendError(
            "the driver's video library libnvcuvid is missing (in Docker, set "
            "NVIDIA_DRIVER_CAPABILITIES=compute,utility,video; otherwise install the driver's "
            "libnvidia-decode package)"
        )


def driver_cuda_version() -> tuple[int, int] | None:
    """Return the newest CUDA that the installed driver runs."""
    library, version = _library("libcuda.so.1"), ctypes.c_int()
    if library is None or library.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10


def _library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


def trial_summary(error: Exception) -> str:
    """Say why a clip that is known to be good failed."""
    if _NO_ENGINE.search(str(error)):
        return (
            "the GPU has no decoder engine for it; use a GPU or MIG slice that has one, "
            "or re-encode it as 8-bit 4:2:0 H.264"
        )
    return summary(error)


def summary(error: Exception) -> str:
    """Return the cause, without the Python traceback and the C++ one that DALI wraps it in."""
    text = str(error).rpartition("encountered:")[2].partition("C++ context")[0]
    return " ".join(text.partition("Stacktrace")[0].split())[:300]
