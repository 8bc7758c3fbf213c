"""The one build of decord whose insides are known: PyPI's only wheel of 0.6.0 for Linux."""

import ctypes
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

_VERSION = "0.6.0"
_LIBRARIES = (
    "libdecord.so",
    "libavcodec-bc50294c.so.58.35.100",  # The hash tells this build from others.
    "libavfilter-1e2243e2.so.7.40.101",
)
_DECODER_IN_READER = 0xB0
_CONTEXT_IN_DECODER = 0x48


class Libraries(NamedTuple):
    """Their calls here are too short to be worth releasing the GIL for."""

    decord: ctypes.PyDLL
    avcodec: ctypes.PyDLL
    avfilter: ctypes.PyDLL


@cache
def known_libraries(version: str) -> Libraries | None:
    """Return ``None`` if the decord that has been imported is another build."""
    if version == _VERSION:
        with suppress(OSError):  # A name is found only if decord has loaded that library.
            return Libraries(*map(ctypes.PyDLL, _LIBRARIES))
    return None


def decoder_of(reader: Any) -> int:
    """Return the address of a ``VideoReader``'s ``FFMPEGThreadedDecoder``."""
    return int(pointer_at(reader._handle.value + _DECODER_IN_READER).value)


def context_of(reader: Any) -> int:
    """Return the address of a ``VideoReader``'s ``AVCodecContext``."""
    return int(pointer_at(decoder_of(reader) + _CONTEXT_IN_DECODER).value)


def pointer_at(address: int) -> Any:
    return ctypes.c_void_p.from_address(address)
