"""Choosing the client of a URL. Its library is imported only then."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from gpuload.sources.locations import Url
from gpuload.sources.remote.base import Client
from gpuload.sources.remote.failures import asked
from gpuload.sources.remote.network import Network

_WEB, _S3 = ("web", "WebClient", "http"), ("s3", "S3Client", "s3")
_GCS, _HUB = ("gcs", "GcsClient", "gcs"), ("hub", "HubClient", "hf")
_OWN = {"http": _WEB, "https": _WEB, "s3": _S3, "s3a": _S3, "gs": _GCS, "gcs": _GCS, "hf": _HUB}
"""The module, the class and the extra for each scheme that has a client of ours."""
_VARIABLES = {
    "s3": ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "AWS_ACCESS_KEY_ID"),
    "gcs": ("STORAGE_EMULATOR_HOST", "GOOGLE_APPLICATION_CREDENTIALS"),
    "hf": ("HF_TOKEN",),
}
"""When one of these changes, as it does with renewed credentials, a new client is made."""
_CHAINED = re.compile(r"::[A-Za-z][\w+.-]+://")


class _Clients:
    """Those of one process. A forked child keeps its parent's, so as not to close their sockets."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.network: Network | None = None
        self.made: dict[tuple[str | None, ...], list[tuple[Mapping[str, Any], Client]]] = {}


_by_process: dict[int, _Clients] = {}


def client_for(url: Url) -> Client:
    own = _by_process.get(os.getpid()) or _by_process.setdefault(os.getpid(), _Clients())
    made = own.made.setdefault(_key(url), [])
    if client := _find(made, url):
        return client
    make = _maker(url)

    def make_once() -> Client:
        with own.lock:
            if not (client := _find(made, url)):
                own.network = own.network or Network()
                made.append((url.storage_options, client := make(own.network)))
            return client

    return asked(url, make_once)  # It may connect, or ask a server for credentials.


def _key(url: Url) -> tuple[str | None, ...]:
    if url.scheme not in _OWN:
        return url.scheme, url.host
    *_, extra = _OWN[url.scheme]
    return extra, *map(os.environ.get, _VARIABLES.get(extra, ()))


def _find(made: list[tuple[Mapping[str, Any], Client]], url: Url) -> Client | None:
    return next((client for options, client in made if options == url.storage_options), None)


def _maker(url: Url) -> Callable[[Network], Client]:
    if url.scheme in _OWN:
        module, name, extra = _OWN[url.scheme]
        with _needing(url, f"pip install 'gpuload[{extra}]'"):
            kind = getattr(import_module(f"{__package__}.{module}"), name)
        return partial(kind, options=url.storage_options)
    if _CHAINED.search(url.text):
        raise ValueError(
            f"A chained URL ({url.scheme}://...::...) is not supported. Name an archive as a "
            "folder, as in s3://bucket/videos.zip/a.mp4."
        )
    with _needing(url, "pip install fsspec"):
        import fsspec

        from gpuload.sources.remote.others import FsspecClient
    if url.scheme not in {*fsspec.available_protocols(), *fsspec.registry}:
        raise ValueError(f"{url}: fsspec knows no {url.scheme}://. Check its spelling.")
    try:
        kind = fsspec.get_filesystem_class(url.scheme)
    except ImportError as error:  # It says what to install.
        raise ModuleNotFoundError(f"{url}: {error}") from error
    return lambda _: FsspecClient(kind, kind._get_kwargs_from_urls(url.text) | url.storage_options)


@contextmanager
def _needing(url: Url, command: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        message = f"{url}: {url.scheme}:// needs {error.name}. Install it with: {command}"
        raise ModuleNotFoundError(message, name=error.name) from error
