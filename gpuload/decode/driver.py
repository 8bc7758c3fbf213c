"""Finding the libraries of NVIDIA's driver, which both GPU backends need."""

import ctypes

from gpuload._common.errors import BackendError

CUDA = "libcuda.so.1"
DECODE = "libnvcuvid.so.1"
ENCODE = "libnvidia-encode.so.1"

_PACKAGES = {DECODE: "libnvidia-decode", ENCODE: "libnvidia-encode"}


def find_library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


def require_library(name: str) -> ctypes.CDLL:
    """Return one of the driver's libraries, or raise with the way to get it."""
    if (library := find_library(name)) is not None:
        return library
    if name == CUDA:
        raise BackendError(
            "NVIDIA's driver is missing (in Docker, give --gpus all; otherwise install the driver)"
        )
    raise BackendError(
        f"the driver's video library {name.partition('.')[0]} is missing (in Docker, set "
        "NVIDIA_DRIVER_CAPABILITIES=compute,utility,video; otherwise install the driver's "
        f"{_PACKAGES[name]} package)"
    )


def driver_cuda_version() -> tuple[int, int] | None:
    """Return the newest CUDA that the installed driver runs."""
    library, version = find_library(CUDA), ctypes.c_int()
    if library is None or library.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10
