"""Telling which URLs name the same object. No request is made."""

import hashlib
import posixpath
import re
from urllib.parse import quote

from gpuload.sources.locations import ANY_BYTES, Url
from gpuload.sources.queries import Role, parameters

_SIGNATURE = re.compile(r"(.*signature|sig|hdn\w\w)=", re.IGNORECASE)
"""Without one of these, a parameter such as ``sr`` or ``policy`` may mean anything."""
_SCRIPTS = ("", ".php", ".asp", ".aspx", ".jsp", ".cgi")
"""For these, a ``token`` may be what chooses the file."""
_ENDPOINTS = ("endpoint_url", "endpoint", "account_name", "host")


def identity(url: Url) -> str:
    """Return a text that stays the same when the URL is signed anew, and holds no secret.

    Whatever else may choose the object is added as a digest: the rest of the query, which could
    still hold a token, and an endpoint that came with a ``UPath``.
    """
    options = {**(url.storage_options.get("client_kwargs") or {}), **url.storage_options}
    choices = [f"{name}={options[name]}" for name in _ENDPOINTS if options.get(name)]
    choices += _unsigned_query(url)
    host = url.host if url.is_web else Url(url.without_secrets).host
    key = f"/{url.key}".rstrip("/")  # In a bucket, a//b and a/../b are objects of their own.
    name = f"{url.scheme}://{host}{quote(key, errors=ANY_BYTES) if url.is_web else key}"
    if not choices:
        return name
    return f"{name}?{hashlib.sha256(ascii(choices).encode()).hexdigest()[:32]}"


def is_under(url: Url, folder: Url) -> bool:
    """A server may follow ``..`` even where it is escaped, or stands between backslashes."""
    own, base = (posixpath.normpath("/" + u.key.replace("\\", "/")) for u in (url, folder))
    is_below = f"{own}/".lstrip("/").startswith(f"{base}/".lstrip("/"))
    leaves_bucket = posixpath.normpath(url.key.replace("\\", "/")).partition("/")[0] == ".."
    return (url.scheme, url.host) == (folder.scheme, folder.host) and is_below and not leaves_bucket


def _unsigned_query(url: Url) -> list[str]:
    pairs, signing = parameters(url, *Role), parameters(url, Role.SIGNATURE)
    if any(map(_SIGNATURE.match, signing)):
        pairs = [pair for pair in pairs if pair not in signing]
    tokens = ("access_token",) if url.suffix.lower() in _SCRIPTS else ("access_token", "token")
    return [pair for pair in pairs if pair.partition("=")[0].lower() not in tokens]
