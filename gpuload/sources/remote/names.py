"""Telling which URLs name the same object. No request is made."""

import hashlib
import posixpath
import re
from urllib.parse import parse_qsl, quote, urlsplit

from gpuload.sources.locations import Url

_SIGNING = {
    "x-amz-signature": r"x-amz-.*",
    "x-goog-signature": r"x-goog-.*",
    "signature": r"signature|expires|policy|key-pair-id|(awsaccesskey|googleaccess)id|x-amz-.*",
    "sig": r"sig|s[eiprstv]|spr|sip|srt|sdd|ses|sk(oid|tid|[tesv])",
    "access_token": r"access_token",
}
"""For the parameter that marks each way of signing, all those that a new signature changes."""
_SCRIPTS = ("", ".php", ".asp", ".aspx", ".jsp", ".cgi")
"""For these, a ``token`` may be what chooses the file."""
_ENDPOINTS = ("endpoint_url", "endpoint", "account_name", "host")


def identity(url: Url) -> str:
    """Return a text that stays the same when the URL is signed anew, and holds no secret.

    Whatever else may choose the object is added as a digest: the rest of the query, which could
    still hold a token, and an endpoint that came with a ``UPath``.
    """
    options = {**(url.storage_options.get("client_kwargs") or {}), **url.storage_options}
    choices = [(name, str(options[name])) for name in _ENDPOINTS if options.get(name)]
    if url.is_web:
        choices += _unsigned_query(url)
    host = url.host if url.is_web else Url(url.without_secrets).host
    key = posixpath.normpath(f"/{url.key.lstrip('/')}").rstrip("/")
    name = f"{url.scheme}://{host}{quote(key) if url.is_web else key}"
    if not choices:
        return name
    return f"{name}?{hashlib.sha256(ascii(choices).encode()).hexdigest()[:32]}"


def is_under(url: Url, folder: Url) -> bool:
    """A server may follow ``..`` even where it is escaped, or stands between backslashes."""
    own, base = (posixpath.normpath("/" + u.key.replace("\\", "/")) for u in (url, folder))
    is_below = f"{own}/".lstrip("/").startswith(f"{base}/".lstrip("/"))
    leaves_bucket = posixpath.normpath(url.key.replace("\\", "/")).partition("/")[0] == ".."
    return (url.scheme, url.host) == (folder.scheme, folder.host) and is_below and not leaves_bucket


def _unsigned_query(url: Url) -> list[tuple[str, str]]:
    pairs = parse_qsl(urlsplit(url.text).query, keep_blank_values=True, encoding="latin-1")
    names = {name.lower() for name, _ in pairs}
    signing = [pattern for mark, pattern in _SIGNING.items() if mark in names]
    if url.suffix.lower() not in _SCRIPTS:
        signing.append("token")
    return [pair for pair in pairs if not any(re.fullmatch(p, pair[0].lower()) for p in signing)]
