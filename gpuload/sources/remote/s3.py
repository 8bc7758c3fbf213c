"""S3, and the stores that speak its protocol. s3fs finds the credentials and the endpoint."""

import errno
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import aiohttp
from botocore import exceptions
from botocore.parsers import ResponseParserError
from s3fs import S3FileSystem

from gpuload._common.watch import WatchedThread, this_worker
from gpuload.sources.locations import Url
from gpuload.sources.remote import base
from gpuload.sources.remote.base import Page, Reply, child, version_from
from gpuload.sources.remote.buckets import BucketClient, prefix_of
from gpuload.sources.remote.failures import Failure, for_status, refusal
from gpuload.sources.remote.network import Network
from gpuload.sources.remote.replies import checked_extent, fill, range_header
from gpuload.sources.versions import Version

_CHUNK_BYTES = 1 << 20
_STATUSES = {"ExpiredToken": 403, "InvalidToken": 403, "RequestTimeout": 408}
"""S3 sends these with the status 400."""
_BROKEN_CONNECTION = (
    *(exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError),
    *(ResponseParserError, aiohttp.ClientError),
)
_NO_CREDENTIALS = (
    "no AWS credentials were found. Set AWS_PROFILE or AWS_ACCESS_KEY_ID, or for a public "
    "bucket FSSPEC_S3='{\"anon\": true}'."
)


class S3Client(BucketClient):
    def __init__(self, network: Network, options: Mapping[str, Any]) -> None:
        self._network = network
        self._system = S3FileSystem(asynchronous=True, skip_instance_cache=True, **options)
        self._system.config_kwargs = {
            "max_pool_connections": base.CONNECTIONS,
            "connect_timeout": base.CONNECT_S,
            "read_timeout": base.SILENCE_S,
            "retries": {"total_max_attempts": 1},  # Ours can be stopped, and heed Retry-After.
        } | self._system.config_kwargs
        network.run(self._connect())

    def read(self, url: Url, position: int, target: memoryview) -> Reply:
        return self._network.run(self._read(url, position, target, this_worker()))

    def page(self, folder: Url, token: str | None, after: str) -> Page:
        return self._network.run(self._page(folder, token, after))

    def _version(self, url: Url) -> Version:
        return self._network.run(self._head(url))

    def _has_children(self, url: Url) -> bool:
        reply = self._network.run(self._list(url, MaxKeys=1))
        return bool(reply.get("Contents") or reply.get("CommonPrefixes"))

    async def _connect(self) -> None:
        client = await self._system.set_session()
        self._network.closers.append(client.close)

    async def _read(
        self, url: Url, position: int, target: memoryview, waiter: WatchedThread | None
    ) -> Reply:
        asked = {"Key": url.key, "Range": range_header(position, len(target))}
        try:
            async with self._call("get_object", url, asked) as reply:
                try:
                    own = reply["ResponseMetadata"]
                    status, headers = own["HTTPStatusCode"], own["HTTPHeaders"]
                    count, size = checked_extent(status, headers, position, len(target))
                    await fill(target[:count], partial(reply["Body"].read, _CHUNK_BYTES), waiter)
                finally:
                    reply["Body"].close()
        except EOFError:
            return Reply(0, await self._head(url))
        return Reply(count, version_from(size, reply.get("ETag", "")))

    async def _head(self, url: Url) -> Version:
        async with self._call("head_object", url, {"Key": url.key}) as reply:
            return version_from(reply["ContentLength"], reply.get("ETag", ""))

    async def _list(self, folder: Url, **more: Any) -> Any:
        asked = {"Prefix": prefix_of(folder), "Delimiter": "/"} | more
        async with self._call("list_objects_v2", folder, asked) as reply:
            return reply

    async def _page(self, folder: Url, token: str | None, after: str) -> Page:
        prefix = prefix_of(folder)
        start = {"StartAfter": prefix + after} if after else {}
        reply = await self._list(folder, **({"ContinuationToken": token} if token else start))
        entries = []
        for own in reply.get("Contents", ()):
            version = version_from(own["Size"], own.get("ETag", ""))
            entries.append(child(folder, own["Key"][len(prefix) :], version=version))
        for own in reply.get("CommonPrefixes", ()):
            entries.append(child(folder, own["Prefix"][len(prefix) : -1], is_folder=True))
        return Page(entries, reply.get("NextContinuationToken"))

    @asynccontextmanager
    async def _call(self, method: str, url: Url, asked: dict[str, Any]) -> AsyncIterator[Any]:
        """s3fs's own calls drop the reply's headers, and try again in a way of their own."""
        system = self._system
        try:
            client = await system.get_s3(url.host)
            operation = client.meta.method_to_api_mapping[method]
            known = client.meta.service_model.operation_model(operation).input_shape.members
            given = system.s3_additional_kwargs | system.req_kw
            more = {name: value for name, value in given.items() if name in known and value}
            yield await getattr(client, method)(Bucket=url.host, **asked, **more)
        except exceptions.ClientError as error:
            own, code = error.response["ResponseMetadata"], error.response["Error"].get("Code", "")
            if own["HTTPStatusCode"] == 416:
                raise EOFError from None
            status = _STATUSES.get(code, own["HTTPStatusCode"])
            raise for_status(status, own["HTTPHeaders"], "" if code.isdigit() else code) from None
        except exceptions.NoCredentialsError:
            raise Failure(errno.EACCES, _NO_CREDENTIALS) from None
        except (exceptions.CredentialRetrievalError, exceptions.SSOError) as error:
            raise refusal(type(error).__name__) from None
        except (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError, TimeoutError):
            raise TimeoutError from None
        except _BROKEN_CONNECTION as error:
            reason = f"the connection failed: {type(error).__name__}"
            raise Failure(errno.ECONNRESET, reason) from None
