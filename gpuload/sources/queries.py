"""Which parts of a URL's query name a file, and which only open it for a while.

``?id=1`` and ``?id=2`` are two videos, but a URL that is signed again is still the same one.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from gpuload.sources.locations import ANY_BYTES, Location, Url

_SIGNING = {
    "x-amz-signature": r"x-amz-.*|x-xet-.*|x-id|response-.*",
    "x-goog-signature": r"x-goog-.*",
    "x-oss-signature": r"x-oss-.*",
    "q-signature": r"q-.*|x-cos-.*",
    "signature": r"signature|expires|policy|key-pair-id|(awsaccesskey|ossaccesskey|googleaccess)id"
    r"|x-amz-.*|security-token",
    "sig": r"sig|s[eiprstv]|spr|sip|srt|sdd|ses|sk(oid|tid|[tesv])",
    "hdnts": r"hdnts",
}
"""For the parameter that marks each way of signing, all those that a new signature changes."""
_TOKEN = re.compile(r"token|sig|key|secret|auth|pass|pwd|cred|hmac|jwt|sess|expir|^(exp|md5|sid)$")
_NAMING = re.compile(r".*(id|name|path|file|video|version|revision)|v|generation|download|export")
_PASSWORD = re.compile(r"[^/]*//[^/:]*:[^/]*@|https?://[^/?#]*@", re.IGNORECASE)
"""On the web, a token may stand in the place of the user's name."""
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
    if "?" not in url.text or not url.is_web:
        return []
    pairs = list(filter(None, urlsplit(url.text).query.split("&")))
    known = _roles_by_name(tuple(pair.partition("=")[0] for pair in pairs))
    return [
        p for p, role in zip(pairs, known, strict=True) if (role or _role_by_length(p)) in roles
    ]


def public_name(url: Url) -> str:
    """Return all of a URL that is known to hold no secret."""
    return _joined(url.without_secrets, parameters(url, Role.NAME))


def without_credentials(url: Url) -> str:
    """Return a URL as it is, or without its password, tokens and signature if it has any."""
    with suppress(ValueError):  # Text that only starts as a URL does has none.
        if parameters(url, Role.TOKEN, Role.SIGNATURE) or _PASSWORD.match(url.text):
            return _joined(url.without_secrets, parameters(url, Role.NAME, Role.UNKNOWN))
    return url.text


def lasting_name(url: Url, *, with_tokens: bool = False) -> str:
    """Return a name that holds no secret, and stays the same when the URL is signed again."""
    if not url.is_web:
        return url.without_secrets
    shown = parameters(url, Role.NAME)
    if hidden := parameters(url, Role.UNKNOWN, *([Role.TOKEN] if with_tokens else [])):
        shown.append(hashlib.sha256("&".join(hidden).encode(errors="replace")).hexdigest()[:16])
    return _joined(unquote(url.without_secrets, errors=ANY_BYTES), shown)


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


@lru_cache(maxsize=256)
def _roles_by_name(names: tuple[str, ...]) -> list[Role | None]:
    plain = [unquote(name).lower() for name in names]
    signing = [pattern for mark, pattern in _SIGNING.items() if mark in plain]

    def role(name: str) -> Role | None:
        if any(re.fullmatch(pattern, name) for pattern in signing):
            return Role.SIGNATURE
        if _TOKEN.search(name):
            return Role.TOKEN
        return Role.NAME if _NAMING.fullmatch(name) else None

    return list(map(role, plain))


def _role_by_length(pair: str) -> Role:
    return Role.NAME if len(pair.split("=", 1)[-1]) <= _TOO_SHORT_FOR_A_SECRET else Role.UNKNOWN


def _joined(base: str, pairs: list[str]) -> str:
    return f"{base}?{'&'.join(pairs)}" if pairs else base
