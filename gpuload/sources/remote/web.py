"""HTTP and HTTPS. fsspec makes the session, but its own reads check nothing about a reply."""

import errno
import os
import posixpath
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from html.parser import HTMLParser
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit
from urllib.request import getproxies

import aiohttp
from fsspec.implementations.http import HTTPFileSystem
from yarl import URL

from gpuload._common.watch import WatchedThread, this_worker
from gpuload.sources.locations import Url
from gpuload.sources.remote import base
from gpuload.sources.remote.base import Client, Page, Reply, child, version_from
from gpuload.sources.remote.failures import Failure, for_status, refusal
from gpuload.sources.remote.network import Network
from gpuload.sources.remote.replies import checked_extent, fill, range_header, stated_size
from gpuload.sources.versions import Version

_LEFT_AS_GIVEN = "%/:=&?~+!$,;'@()*[]"
"""A signature covers the URL's very spelling, so only what cannot be sent is escaped."""


class WebClient(Client):
    """A subclass serves another scheme, by giving the HTTP address of each object."""

    def __init__(self, network: Network, options: Mapping[str, Any]) -> None:
        self._network = network
        system = HTTPFileSystem(asynchronous=True, skip_instance_cache=True, **options)
        self._options: dict[str, Any] = dict(system.kwargs)
        self._headers = dict(self._options.pop("headers", None) or {})
        self._session: aiohttp.ClientSession = network.run(_session_of(system))
        network.closers.append(self._session.close)

    def read(self, url: Url, position: int, target: memoryview) -> Reply:
        return self._network.run(self._read(*self._address(url), position, target, this_worker()))

    def look(self, url: Url) -> Version | None:
        return self._network.run(self._look(*self._address(url)))

    def page(self, folder: Url, token: str | None, after: str) -> Page:
        """A folder is a page of links, as file servers make. Only those to its children count."""
        parts = urlsplit(folder.text)
        address = parts._replace(path=parts.path.rstrip("/") + "/").geturl()
        links = _Links()
        links.feed(self._whole(address, {}).decode(errors="replace"))
        own, found = urlsplit(address), {}
        for link in (urlsplit(urljoin(address, link)) for link in links.found):
            parent, _, name = link.path.removesuffix("/").rpartition("/")
            is_child = link.hostname == own.hostname and unquote(parent + "/") == unquote(own.path)
            if is_child and (name := unquote(name)) not in ("", ".", "..") and "/" not in name:
                found[name] = child(folder, name, is_folder=link.path.endswith("/"))
        return Page(list(found.values()))

    def _address(self, url: Url) -> tuple[str, dict[str, str]]:
        """Return where to ask for an object, and with which headers."""
        return url.text, {}

    def _tag(self, response: aiohttp.ClientResponse) -> str:
        etag = response.headers.get("etag", "")
        is_strong = etag and not etag.startswith("W/")
        return etag if is_strong else etag + response.headers.get("last-modified", "")

    def _whole(self, address: str, headers: dict[str, str]) -> bytes:
        async def body() -> bytes:
            async with self._get(address, headers, auto_decompress=True) as response:
                return await response.read()

        return self._network.run(body())

    async def _read(
        self,
        address: str,
        headers: dict[str, str],
        position: int,
        target: memoryview,
        waiter: WatchedThread | None,
    ) -> Reply:
        headers = headers | {"Range": range_header(position, len(target))}
        async with self._get(address, headers) as response:
            if _is_folder(response, address):
                raise Failure(errno.EISDIR, "is a folder")
            if response.status == 416:  # The object ends before the position.
                size = stated_size(416, response.headers) or 0
                return Reply(0, version_from(size, self._tag(response)))
            count, size = checked_extent(response.status, response.headers, position, len(target))
            await fill(target[:count], response.content.readany, waiter)
            return Reply(count, version_from(size, self._tag(response)))

    async def _look(self, address: str, headers: dict[str, str]) -> Version | None:
        """A signed URL allows GET only, so this asks for one byte in place of a HEAD."""
        async with self._get(address, headers | {"Range": range_header(0, 1)}) as response:
            if _is_folder(response, address):
                return None
            if response.content_length == 1:
                await response.read()  # The connection can then be used again.
            # A file of unknown size must not pass for empty. Reading it will say what is wrong.
            size = stated_size(response.status, response.headers)
            size = int(response.status != 416) if size is None else size
            return version_from(size, self._tag(response))

    @asynccontextmanager
    async def _get(
        self, address: str, headers: dict[str, str], *, auto_decompress: bool = False
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = self._headers | headers | {"Accept-Encoding": "identity"}
        own: dict[str, Any] = {"headers": headers, "auto_decompress": auto_decompress}
        try:
            async with self._session.get(_as_sent(address), **self._options | own) as response:
                if response.status not in (200, 206, 416):
                    raise for_status(response.status, response.headers)
                yield response
        except TimeoutError:
            raise
        except aiohttp.ClientError as error:
            raise _for_client_error(error) from None


async def _session_of(system: HTTPFileSystem) -> Any:
    defaults = {
        "connector": aiohttp.TCPConnector(limit=base.CONNECTIONS),
        "timeout": aiohttp.ClientTimeout(sock_connect=base.CONNECT_S, sock_read=base.SILENCE_S),
        "requote_redirect_url": False,
        "trust_env": _has_proxy_or_netrc(),  # Looking for them doubles the cost of a request.
    }
    system.client_kwargs = defaults | system.client_kwargs
    return await system.set_session()


def _has_proxy_or_netrc() -> bool:
    netrc = os.environ.get("NETRC") or os.path.expanduser("~/.netrc")
    return bool(getproxies().keys() & {"http", "https"}) or os.path.exists(netrc)


def _as_sent(address: str) -> URL:
    parts = urlsplit(address)
    rest = f"{parts.path}?{parts.query}" if parts.query else parts.path
    origin = URL(f"{parts.scheme}://{parts.netloc}")
    return URL(str(origin).rstrip("/") + quote(rest, safe=_LEFT_AS_GIVEN), encoded=True)


def _is_folder(response: aiohttp.ClientResponse, address: str) -> bool:
    """Raise for a web page in a file's place, which is how some servers ask for a sign-in."""
    if response.content_type != "text/html" or response.status == 416:
        return False
    path = response.url.path
    if path.rstrip("/") == unquote(urlsplit(address).path).rstrip("/"):
        if response.status == 206:  # Some servers call everything HTML.
            return path.endswith("/")
        if not posixpath.splitext(path)[1]:
            return True
    raise refusal("the server sent a web page in place of the file")


def _for_client_error(error: aiohttp.ClientError) -> Failure:
    """Only the errors of connecting are sure to quote no URL."""
    if isinstance(error, aiohttp.ClientSSLError):
        return Failure(errno.EPROTO, f"{error}. Check its certificate, or set SSL_CERT_FILE.")
    if isinstance(error, aiohttp.ClientConnectorError):
        return Failure(errno.ECONNREFUSED, f"cannot connect to {error.host}: {error.strerror}")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return for_status(error.status, {})
    if isinstance(error, aiohttp.TooManyRedirects | aiohttp.InvalidURL):
        return Failure(errno.EPROTO, f"it leads nowhere ({type(error).__name__}). Check the URL.")
    return Failure(errno.ECONNRESET, f"the connection broke: {type(error).__name__}")


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (link := dict(attrs).get("href")):
            self.found.append(link)
