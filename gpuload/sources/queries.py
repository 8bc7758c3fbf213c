"""Which parts of a URL's query name a file, and which only open it for a while.

``?id=1`` and ``?id=2`` are two videos, but a URL that is signed again is still the same one.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from gpuload.sources.locations import Location, Url

_WEB_SCHEMES = ("http", "https")
_SIGNING = re.compile(  # Those of S3 and its likes, Google Cloud, CloudFront, Azure and Akamai.
    r"(x-(amz|goog|oss|xet|cos|tos)|q-sign|q-key|response)-.*|q-(ak|signature|.*-list)"
    r"|(aws|oss)?accesskeyid|googleaccessid|key-pair-id|policy|expires|signature|x-id"
    r"|sig|s(v|s|r|rt|p|t|e|i|ip|pr|dd|es)|sk(oid|tid|t|e|s|v)|rsc[cdelt]|hdn(ts|tl|ea)"
)
_TOKEN = re.compile(r"token|sig|key|secret|auth|pass|pwd|cred|hmac|jwt|session|expir|^exp$|^md5$")
_NAMING = re.compile(r".*(id|name|path|file|video|version|revision)|v|generation|download|export")
_TOO_SHORT_FOR_A_SECRET = 5


class Role(Enum):
    NAME = auto()
    """It says which file is meant, and may be shown."""
    UNKNOWN = auto()
    """It is taken to say so too, but is never shown."""
    TOKEN = auto()
    """It is taken for a credential, unless nothing else tells two URLs apart."""
    SIGNATURE = auto()


def parameters(url: Url, *roles: Role) -> list[str]:
    """Return each ``name=value`` of the query that has one of these roles, as it is written."""
    if "?" not in url.text or url.scheme not in _WEB_SCHEMES:
        return []
    return [pair for pair in urlsplit(url.text).query.split("&") if pair and _role(pair) in roles]


def public_name(url: Url) -> str:
    """Return all of a URL that is known to hold no secret."""
    return _joined(url.without_secrets, parameters(url, Role.NAME))


def lasting_name(url: Url, *, with_tokens: bool = False) -> str:
    """Return a name that holds no secret, and stays the same when the URL is signed again."""
    if url.scheme not in _WEB_SCHEMES:
        return url.without_secrets
    shown = parameters(url, Role.NAME)
    if hidden := parameters(url, Role.UNKNOWN, *([Role.TOKEN] if with_tokens else [])):
        shown.append(hashlib.sha256("&".join(hidden).encode(errors="replace")).hexdigest()[:16])
    return _joined(unquote(url.without_secrets), shown)


def lasting_names(places: Iterable[Location]) -> dict[Location, str]:
    """Return each path as text, and each URL's lasting name, which its tokens may have to be in."""
    names = {p: lasting_name(p) if isinstance(p, Url) else str(p) for p in set(places)}
    urls = [place for place in names if isinstance(place, Url)]
    tokens: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for url in urls:
        if own := parameters(url, Role.TOKEN):
            tokens[names[url]].add(tuple(own))
    for url in urls:
        if len(tokens.get(names[url], ())) > 1:
            names[url] = lasting_name(url, with_tokens=True)
    return names


def _role(pair: str) -> Role:
    name, equals, value = pair.partition("=")
    is_short = len(value if equals else name) <= _TOO_SHORT_FOR_A_SECRET
    return _role_by_name(name) or (Role.NAME if is_short else Role.UNKNOWN)


@lru_cache(maxsize=256)
def _role_by_name(name: str) -> Role | None:
    name = unquote(name).lower()
    if _SIGNING.fullmatch(name):
        return Role.SIGNATURE
    if _TOKEN.search(name):
        return Role.TOKEN
    return Role.NAME if _NAMING.fullmatch(name) else None


def _joined(base: str, pairs: list[str]) -> str:
    return f"{base}?{'&'.join(pairs)}" if pairs else base
