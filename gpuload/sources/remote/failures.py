"""Trying a request again, and saying why it failed in words that hold no secret."""

import errno
import random
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import Any, TypeVar
from urllib.parse import unquote

from gpuload._common.errors import StorageError
from gpuload._common.watch import Step, pause
from gpuload.sources.locations import Url, name_of
from gpuload.sources.retries import back_off, is_passing

T = TypeVar("T")

_LONGEST_WAIT_S = 300
_SLOW_DOWN = (429, 503)

_answered_at: dict[str, float] = {}
"""When each host or bucket last served a request."""


class Failure(Exception):
    """One try has failed. ``number`` is the ``errno`` that a local file would have given."""

    def __init__(self, number: int, reason: str, wait_s: float = 0) -> None:
        super().__init__(reason)
        self.number, self.reason, self.wait_s = number, reason, wait_s


def asked(url: Url, request: Callable[[], T]) -> T:
    """Make a request where a time-out can see it, and again after each passing failure.

    It raises ``FileNotFoundError`` or ``StorageError``. The client's own error is never chained
    to those, as it may quote the whole URL or a header.
    """
    with Step("reading", url):
        failures, failed_at = 0, 0.0
        while True:
            try:
                result = request()
            except (CancelledError, MemoryError):
                raise
            except Exception as error:
                number, reason, wait_s = _explained(error, url)
            else:
                _answered_at[url.host] = time.monotonic()
                return result
            if number == errno.ENOENT:
                raise FileNotFoundError(number, reason, name_of(url))
            if not is_passing(passing := OSError(number, reason)):
                raise StorageError(number, reason, name_of(url))
            # A server that serves our other threads meanwhile is only pacing us.
            is_paced = number == errno.EBUSY and 0 < failed_at < _answered_at.get(url.host, 0)
            failures, failed_at = failures + (not is_paced or failures < 4), time.monotonic()
            back_off(url, passing, failures)
            pause(min(wait_s, _LONGEST_WAIT_S))


def for_status(status: int, headers: Mapping[str, str], code: str = "") -> Failure:
    """``headers`` answer to names in lower case. ``code`` is the service's word for the error."""
    said = f"{status} {code or responses.get(status, '')}".strip()
    if status in (404, 410):
        return Failure(errno.ENOENT, f"No such file or folder ({said})")
    if status in (401, 403, 407):
        return refusal(said)
    if status in _SLOW_DOWN:
        return Failure(errno.EBUSY, said, _wait_s(headers))
    if status == 408:
        return Failure(errno.ETIMEDOUT, said)
    if status >= 500:
        return Failure(errno.EIO, said, _wait_s(headers))
    return Failure(errno.EPROTO, f"the server answered {said}. Check the URL and its credentials.")


def refusal(said: str) -> Failure:
    advice = "Check the credentials, and that they or the URL's signature have not expired."
    return Failure(errno.EACCES, f"access was refused ({said}). {advice}")


def _wait_s(headers: Mapping[str, str]) -> float:
    """A little is added, so that the threads which were told together do not return together."""
    stated = headers.get("retry-after", "")
    if found := re.fullmatch(r"(\d+\.?\d*)", stated) or re.search(
        r"\bt=(\d+)", headers.get("ratelimit", "")
    ):
        return float(found[1]) * random.Random().uniform(1, 1.1)
    with suppress(ValueError):
        return max(parsedate_to_datetime(stated).timestamp() - time.time(), 0)
    return 0


def _explained(error: Exception, url: Url) -> tuple[int, str, float]:
    """What no client has foreseen is still the storage's failure, and never the file's."""
    if not isinstance(error, Failure):
        said = _without_secrets(f"{type(error).__name__}: {error}", url).rstrip(": ")
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            error = Failure(errno.ENOENT, "No such file or folder")
        elif isinstance(error, PermissionError):
            error = refusal(said)
        elif isinstance(error, TimeoutError):
            error = Failure(errno.ETIMEDOUT, "it timed out")
        elif isinstance(error, OSError | EOFError):
            error = Failure(errno.EIO, said)
        else:
            error = Failure(errno.EPROTO, f"its client failed ({said}). Check the URL and options.")
    return error.number, error.reason, error.wait_s


def _without_secrets(text: str, url: Url) -> str:
    text = re.sub(r"\?\S+|(?<=://)[^/\s]*@", "", text)
    password = re.match(r"[^/]*//[^/:]*:([^/]+)@", url.text)
    given = [password[1], unquote(password[1])] if password else []
    for secret in sorted([*given, *_texts(url.storage_options)], key=len, reverse=True):
        text = text.replace(secret, "...")
    return text


def _texts(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [text for part in value for text in _texts(part)]
    return [value] if isinstance(value, str) and value else []
