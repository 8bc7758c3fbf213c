"""Google Cloud Storage, through its JSON API. gcsfs finds the credentials and the endpoint."""

import errno
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from gcsfs.core import GCSFileSystem
from google.auth.exceptions import TransportError

from gpuload.sources.locations import Url
from gpuload.sources.remote.base import Page, child, version_from
from gpuload.sources.remote.buckets import BucketClient, prefix_of
from gpuload.sources.remote.failures import Failure, refusal
from gpuload.sources.remote.network import Network
from gpuload.sources.remote.web import WebClient
from gpuload.sources.versions import Version


class GcsClient(BucketClient, WebClient):
    """An object's tag is its generation, which each upload renews."""

    def __init__(self, network: Network, options: Mapping[str, Any]) -> None:
        self._system = GCSFileSystem(asynchronous=True, skip_instance_cache=True, **options)
        super().__init__(network, {"client_kwargs": self._system.session_kwargs})

    def page(self, folder: Url, token: str | None, after: str) -> Page:
        prefix = prefix_of(folder)
        start = {"startOffset": prefix + after} if after else {}
        reply = self._list(folder, start | ({"pageToken": token} if token else {}))
        entries = [
            child(folder, own["name"][len(prefix) :], version=_version_in(own))
            for own in reply.get("items", ())
        ]
        for own in reply.get("prefixes", ()):
            entries.append(child(folder, own[len(prefix) : -1], is_folder=True))
        return Page(entries, reply.get("nextPageToken"))

    def _version(self, url: Url) -> Version:
        return _version_in(json.loads(self._whole(*self._api(url, url.key, {}))))

    def _has_children(self, url: Url) -> bool:
        reply = self._list(url, {"maxResults": "1"})
        return bool(reply.get("items") or reply.get("prefixes"))

    def _list(self, folder: Url, more: dict[str, str]) -> Any:
        query = {"prefix": prefix_of(folder), "delimiter": "/"} | more
        return json.loads(self._whole(*self._api(folder, "", query)))

    def _address(self, url: Url) -> tuple[str, dict[str, str]]:
        address, headers = self._api(url, url.key, {"alt": "media"})
        return address.replace("/storage/v1/", "/download/storage/v1/", 1), headers

    def _tag(self, response: aiohttp.ClientResponse) -> str:
        return response.headers.get("x-goog-generation", "")

    def _api(self, url: Url, key: str, query: dict[str, str]) -> tuple[str, dict[str, str]]:
        system, headers = self._system, dict[str, str]()
        if payer := system.requester_pays:
            query = query | {"userProject": payer if isinstance(payer, str) else system.project}
        try:
            system.credentials.apply(headers)  # This renews a token that is about to expire.
        except Exception as error:
            if isinstance(error, TransportError) or isinstance(error.__cause__, TransportError):
                raise Failure(errno.ECONNRESET, "its token could not be renewed") from None
            raise refusal("its token could not be renewed") from None
        path = f"b/{url.host}/o/{quote(key, safe='')}".rstrip("/")
        return f"{system.base}{path}?{urlencode(query, quote_via=quote)}", headers


def _version_in(resource: Mapping[str, Any]) -> Version:
    return version_from(int(resource["size"]), str(resource.get("generation", "")))
