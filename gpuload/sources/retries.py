"""Trying again after the errors that storage gives for a while, and that are no file's fault."""

import errno
import logging
import os
from collections.abc import Callable
from typing import Any, TypeVar

from gpuload._common.errors import StorageError
from gpuload._common.watch import Step, pause
from gpuload.sources.locations import AnyLocation, Url, name_of

T = TypeVar("T")

_log = logging.getLogger("gpuload")

_PAUSES_S = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)
_PASSING_NAMES = (
    *("EIO", "EREMOTEIO", "ESTALE", "ETIMEDOUT", "EAGAIN", "EBUSY", "ECOMM", "ENOLINK"),
    *("ENOTCONN", "ECONNABORTED", "ECONNREFUSED", "ECONNRESET", "ESHUTDOWN"),
    *("EHOSTDOWN", "EHOSTUNREACH", "ENETDOWN", "ENETRESET", "ENETUNREACH"),
)
_PASSING = {number for number, name in errno.errorcode.items() if name in _PASSING_NAMES}


def retried(
    place: AnyLocation,
    call: Callable[..., T],
    *arguments: Any,
    recover: Callable[[], None] | None = None,
) -> T:
    """Make one call to the storage of ``place``, where a time-out can see it.

    After a passing error it pauses, calls ``recover``, and tries again. A failed try is no
    progress. When the tries have run out, it raises ``StorageError``.
    """
    with Step("reading", place.path if isinstance(place, os.DirEntry) else place):
        failures = 0
        while True:
            is_recovered = not (failures and recover)
            try:
                if recover and not is_recovered:
                    recover()
                    is_recovered = True
                return call(*arguments)
            except OSError as error:
                # While a disk is being mounted again, a file that we have had open seems absent.
                is_remounting = not is_recovered and isinstance(error, FileNotFoundError)
                if not (is_remounting or is_passing(error)):
                    raise
                failures += 1
                back_off(place, error, failures)


def is_passing(error: OSError) -> bool:
    return error.errno in _PASSING and not isinstance(error, StorageError)


def back_off(place: AnyLocation, error: OSError, failures: int) -> None:
    """Pause before the next try, or raise ``StorageError`` if there is to be none."""
    if failures > len(_PAUSES_S):
        storage = "server or network" if isinstance(place, Url) else "disk or mount"
        reason = (
            f"its storage failed {failures} times in a row ({error.strerror}). Check the "
            f"{storage}, and try again. If only this file fails, restore it or leave it out."
        )
        raise StorageError(error.errno, reason, name_of(place)) from error
    _log.info("gpuload will try %s again: %s.", name_of(place), error.strerror)
    pause(_PAUSES_S[failures - 1])
