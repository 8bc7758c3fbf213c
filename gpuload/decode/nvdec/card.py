"""What is asked of the driver directly: a GPU's limits, streams and copies.

PyNvVideoCodec can tell the limits only by making a context on GPU 0, and torch can do the rest
only in its CUDA builds.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from torch import Tensor

from gpuload._common.errors import BackendError
from gpuload.decode import driver

CODECS = {"mpeg2video": 1, "mpeg4": 2, "h264": 4, "hevc": 8, "vp9": 10, "av1": 11}
"""The driver's ``cudaVideoCodec`` for each of FFmpeg's names."""

_CHROMA_420 = 1
_OUT_OF_MEMORY = 2
_NEVER_WAITS_FOR_THE_DEFAULT_STREAM = 1
_AHEAD_OF_TRAINING = -1
"""A decoder waits for its few small kernels, so they go before the model's."""


class Limits(ctypes.Structure):
    """The driver's ``CUVIDDECODECAPS``. The first three fields are the question."""

    _fields_ = (
        ("codec", ctypes.c_int),
        ("chroma", ctypes.c_int),
        ("bits_over_8", ctypes.c_uint),
        ("reserved", ctypes.c_uint * 3),
        ("is_supported", ctypes.c_bool),
        ("engines", ctypes.c_uint8),
        ("output_formats", ctypes.c_uint16),
        ("most_width", ctypes.c_uint),
        ("most_height", ctypes.c_uint),
        ("most_blocks", ctypes.c_uint),
        ("least_width", ctypes.c_uint16),
        ("least_height", ctypes.c_uint16),
        ("unused", ctypes.c_uint * 11),
    )

    def allow(self, height: int, width: int) -> bool:
        return bool(
            self.least_height <= height <= self.most_height
            and self.least_width <= width <= self.most_width
            and height * width <= 256 * self.most_blocks
        )


class Card:
    """One GPU, in its primary context, which torch and PyNvVideoCodec use too."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._cuda = driver.require_library(driver.CUDA)
        self._decode = driver.require_library(driver.DECODE)
        self._limits: dict[tuple[str, int], Limits] = {}
        self._spare_streams: list[int] = []
        device, self._context = ctypes.c_int(), ctypes.c_void_p()
        self._check(self._cuda.cuInit(0))
        self._check(self._cuda.cuDeviceGet(ctypes.byref(device), number))
        self._check(self._cuda.cuDevicePrimaryCtxRetain(ctypes.byref(self._context), device))

    def limits(self, codec: str, bits: int) -> Limits:
        if (codec, bits) not in self._limits:
            limits = Limits(CODECS[codec], _CHROMA_420, bits - 8)
            with self.current():  # On a GPU with no engine at all, this fails and says nothing.
                status = self._decode.cuvidGetDecoderCaps(ctypes.byref(limits))
            if status == _OUT_OF_MEMORY:
                self._check(status)
            self._limits[codec, bits] = limits
        return self._limits[codec, bits]

    def take_stream(self) -> int:
        """Return a stream that nothing else uses."""
        try:
            return self._spare_streams.pop()
        except IndexError:
            stream, flags = ctypes.c_void_p(), _NEVER_WAITS_FOR_THE_DEFAULT_STREAM
            with self.current():
                create = self._cuda.cuStreamCreateWithPriority
                self._check(create(ctypes.byref(stream), flags, _AHEAD_OF_TRAINING))
            return stream.value or 0

    def copy(self, address: int, target: Tensor, stream: int) -> None:
        """Fill a contiguous tensor from this GPU's memory. Only one on the CPU is waited for."""
        pointers = map(ctypes.c_void_p, (target.data_ptr(), address))
        size = ctypes.c_size_t(target.nbytes)
        with self.current():
            self._check(self._cuda.cuMemcpyAsync(*pointers, size, ctypes.c_void_p(stream)))
            if target.is_cpu:
                self._check(self._cuda.cuStreamSynchronize(ctypes.c_void_p(stream)))

    def wait_for(self, stream: int) -> None:
        with self.current():
            self._cuda.cuStreamSynchronize(ctypes.c_void_p(stream))

    def return_stream(self, stream: int) -> None:
        """It is never destroyed, as torch's allocator remembers each stream that it has seen."""
        self._spare_streams.append(stream)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Within this, the calling thread's calls to the driver go to this GPU."""
        self._check(self._cuda.cuCtxPushCurrent_v2(self._context))
        try:
            yield
        finally:
            self._cuda.cuCtxPopCurrent_v2(None)

    def _check(self, status: int) -> None:
        if not status:
            return
        name = ctypes.c_char_p()
        self._cuda.cuGetErrorName(status, ctypes.byref(name))
        cause = f"the driver gives {(name.value or b'an error').decode()} for GPU {self.number}"
        if status == _OUT_OF_MEMORY:
            raise MemoryError(cause)
        raise BackendError(f"{cause} (check that `nvidia-smi` lists it, and CUDA_VISIBLE_DEVICES)")


@cache
def card(number: int) -> Card:
    return Card(number)
