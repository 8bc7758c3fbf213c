"""Learning of the damage that decord's FFmpeg meets, which decord itself passes over.

decord has no option for this, so each reader's own ``AVCodecContext`` is found and adjusted. No
setting of the process changes, and other readers are left as they are.

- The HEVC decoder is told to fail at an error, as PyAV's is.
- The H.264 decoder fills in a picture that ends early, and tells only its log. A log callback in
  Python would take the GIL several times for each packet of every reader. But FFmpeg's own
  callback asks a context for its name only when it has a message to print, so that is hooked.
"""

import ctypes
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache, partial
from typing import Any

from gpuload.decode.decord_build import context_of, known_libraries, pointer_at

_CLASS_BYTES = 80
_NAMER_IN_CLASS = 8

_LEVEL_SHIFT = b"log_level_offset"
_INFO = 32
"""The level at which FFmpeg says that it has filled in a picture."""
_HUSHED = 128
"""A shift that hides every message. It also marks a context that has had one."""

_Namer = ctypes.CFUNCTYPE(c_void_p, c_void_p)

Suspicion = Callable[[], bool]
"""Says whether a decoder has had something to report. That may be harmless, such as a bad SEI."""


@cache
def watcher_for(version: str) -> "Watcher | None":
    """Return ``None`` if the decord that has been imported is not the build that is known."""
    libraries = known_libraries(version)
    return Watcher(libraries.avcodec) if libraries else None


class Watcher:
    """Works on the FFmpeg that decord has loaded. It must outlive the readers that it watches."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        library.av_opt_set.argtypes = c_void_p, c_char_p, c_char_p, c_int
        library.av_opt_set_int.argtypes = c_void_p, c_char_p, c_int64, c_int
        library.av_opt_get_int.argtypes = c_void_p, c_char_p, c_int, ctypes.POINTER(c_int64)
        library.av_memdup.argtypes = c_void_p, c_size_t
        library.av_memdup.restype = library.avcodec_get_class.restype = c_void_p

        self._hooked_class = library.av_memdup(library.avcodec_get_class(), _CLASS_BYTES)
        namer = pointer_at(self._hooked_class + _NAMER_IN_CLASS)
        self._name_of = _Namer(namer.value)
        self._hook = _Namer(self._note_message)
        namer.value = ctypes.cast(self._hook, c_void_p).value

    def watch(self, reader: Any, codec: str) -> Suspicion | None:
        """Call this before the first frame is read, and its result while the reader is alive."""
        context = context_of(reader)
        if codec == "hevc":  # Most of its errors are never logged.
            self._library.av_opt_set(context, b"err_detect", b"explode", 0)
        return self._listen(context) if codec == "h264" else None

    def _listen(self, context: int) -> Suspicion:
        """Shift this context's levels, so that INFO just passes the one that the user has set."""
        level = self._library.av_log_get_level()
        self._library.av_opt_set_int(context, _LEVEL_SHIFT, level - _INFO, 0)
        pointer_at(context).value = self._hooked_class
        return partial(self._may_have_reported, context, level)

    def _note_message(self, context: int) -> Any:
        """This runs in decord's thread, at most once for each reader."""
        self._library.av_opt_set_int(context, _LEVEL_SHIFT, _HUSHED, 0)
        return self._name_of(context)

    def _may_have_reported(self, context: int, level: int) -> bool:
        shift = c_int64()
        self._library.av_opt_get_int(context, _LEVEL_SHIFT, 0, shift)
        return shift.value == _HUSHED or self._library.av_log_get_level() != level
