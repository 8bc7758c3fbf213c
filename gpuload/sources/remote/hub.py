"""The Hugging Face Hub. Its library finds the token, the repository and its listings."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import aiohttp
from huggingface_hub import HfFileSystem, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError
from huggingface_hub.utils import build_hf_headers

from gpuload.sources.locations import Url
from gpuload.sources.remote.base import Page, child
from gpuload.sources.remote.failures import Failure, for_status, refusal
from gpuload.sources.remote.network import Network
from gpuload.sources.remote.web import WebClient
from gpuload.sources.versions import Version


class HubClient(WebClient):
    def __init__(self, network: Network, options: Mapping[str, Any]) -> None:
        super().__init__(network, {})
        self._system: Any = HfFileSystem(skip_instance_cache=True, **options)
        self._token_headers = build_hf_headers(token=self._system.token)

    def look(self, url: Url) -> Version | None:
        try:
            if self._resolved(url).path:
                return super().look(url)
        except Failure as failure:
            if failure.number != errno.ENOENT:
                raise
            with _translated():
                if self._system.info(url.text, refresh=True)["type"] != "directory":
                    raise
        return None

    def page(self, folder: Url, token: str | None, after: str) -> Page:
        with _translated():
            listed = self._system.ls(folder.text, detail=True, refresh=True)
        kinds = {own["name"].rpartition("/")[2]: own["type"] == "directory" for own in listed}
        return Page([child(folder, name, is_folder=kind) for name, kind in kinds.items()])

    def _resolved(self, url: Url) -> Any:
        with _translated():
            return self._system.resolve_path(url.text)

    def _address(self, url: Url) -> tuple[str, dict[str, str]]:
        """The library's own ``url()`` would list the file's folder first."""
        own, endpoint = self._resolved(url), self._system.endpoint
        if hasattr(own, "bucket_id"):
            address = f"{endpoint}/buckets/{own.bucket_id}/resolve/{quote(own.path)}"
        else:
            where = {"repo_type": own.repo_type, "revision": own.revision, "endpoint": endpoint}
            address = hf_hub_url(own.repo_id, own.path, **where)
        return address, self._token_headers

    def _tag(self, response: aiohttp.ClientResponse) -> str:
        """The Hub names a large file's content as it redirects, whichever mirror then serves it."""
        linked = (own.headers.get("x-linked-etag") for own in response.history)
        return next(filter(None, linked), None) or super()._tag(response)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except FileNotFoundError as error:
        if isinstance(error.__cause__, RepositoryNotFoundError):  # The Hub does not say which.
            raise refusal("the repository is private, or does not exist") from None
        raise
    except HfHubHTTPError as error:
        raise for_status(error.response.status_code, error.response.headers) from None
    except Exception as error:
        if type(error).__module__.startswith("httpx"):  # Its name differs between releases.
            reason = f"the connection failed: {type(error).__name__}"
            raise Failure(errno.ECONNRESET, reason) from None
        raise
