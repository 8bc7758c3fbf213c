"""Where a file is: a local path or a URL. Nothing is opened here."""

import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit, urlunsplit

ANY_BYTES = "surrogateescape"
"""The name of an archive's member, like that of a local file, need not be UTF-8."""

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_BROKEN_PASSWORD = re.compile(r"[^/]*//[^/?#@:\[]*:(?!:|\d*[/?#])[^/?#@]*[/?#].*@")
"""What follows the colon is no port, and the host seems to end before the ``@``."""
_WEB_SCHEMES = ("http", "https")
"""Only these have queries and percent escapes. In a bucket, ``?`` and ``%`` are part of a name."""


@dataclass(frozen=True, slots=True, repr=False)
class Url:
    """A place that is not local. It has the parts of ``Path`` that only work on names.

    ``str()`` gives it back whole. In an f-string or a ``repr`` it loses its password and query,
    which may hold a token. It is not ``os.PathLike``, so that it cannot reach a local call.
    """

    text: str
    storage_options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Credentials and endpoints, if they came with a ``UPath``."""

    def __str__(self) -> str:
        return self.text

    def __format__(self, specification: str) -> str:
        return format(self.without_secrets, specification)

    def __repr__(self) -> str:
        return f"Url({self.without_secrets!r})"

    def __truediv__(self, relative: str | PurePosixPath | Path) -> "Url":
        names = [name for name in str(relative).split("/") if name not in ("", ".")]
        added = [quote(name, errors=ANY_BYTES) for name in names] if self.is_web else names
        return self._with_path("/".join([self._path.rstrip("/"), *added]))

    @property
    def scheme(self) -> str:
        return self.text.partition("://")[0].lower()

    @property
    def is_web(self) -> bool:
        return self.scheme in _WEB_SCHEMES

    @property
    def host(self) -> str:
        """The host with its port, or the bucket."""
        rest = self.text.partition("://")[2]
        authority = re.split("[/?#]" if self.is_web else "/", rest, maxsplit=1)[0]
        return authority.rpartition("@")[2].lower() if self.is_web else authority

    @property
    def without_secrets(self) -> str:
        if not self.is_web:
            return re.sub(r"://[^/]*:[^/]*@", "://", self.text, count=1)
        parts = urlsplit(self.text)
        return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))

    @property
    def key(self) -> str:
        """The names after the host or bucket, as they are stored."""
        return unquote(self._path, errors=ANY_BYTES).lstrip("/") if self.is_web else self._path[1:]

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def stem(self) -> str:
        return PurePosixPath(self.key).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> "Url":
        return self._with_path(self._path.rstrip("/").rpartition("/")[0])

    @property
    def is_listed_by_parent(self) -> bool:
        """A bucket may hold ``a//b`` beside ``a/b``, and a listing of ``a`` has only the second."""
        return not self._path.rpartition("/")[0].endswith("/")

    def absolute(self) -> "Url":
        return self

    def plain(self) -> "Url":
        """Return it with each ``..`` resolved, and no empty names."""
        return self._with_path(posixpath.normpath("/" + self._path.lstrip("/")))

    @property
    def _path(self) -> str:
        """As it is spelt, which a signature may rest on."""
        if self.is_web:
            return urlsplit(self.text).path
        return "/" + self.text.partition("://")[2].partition("/")[2]

    def _with_path(self, path: str) -> "Url":
        """The query stays, as one token may serve a whole folder or archive."""
        if self.is_web:
            return replace(self, text=urlsplit(self.text)._replace(path=path or "/").geturl())
        scheme, _, rest = self.text.partition("://")
        return replace(self, text=f"{scheme}://{rest.partition('/')[0]}{path or '/'}")


Location = Path | Url
"""Either may lead into an archive, as ``shards/0.tar/a.mp4`` does."""

AnyLocation = str | os.PathLike[str] | Url


class Video(NamedTuple):
    """What one index describes: a file, or with a rate, a folder of numbered pictures."""

    path: Location
    frame_rate: float | None = None

    def absolute(self) -> "Video":
        return Video(self.path.absolute(), self.frame_rate)


def is_url(text: str) -> bool:
    return "://" in text and bool(_SCHEME.match(text))


def is_location(value: object) -> bool:
    """Whether ``as_location`` takes it. Both a ``Url`` and a ``UPath`` have ``storage_options``."""
    return isinstance(value, str | os.PathLike) or hasattr(value, "storage_options")


def as_location(place: AnyLocation) -> Location:
    """Take a place as a user gives it. A ``UPath`` is known by its ``storage_options``."""
    if isinstance(place, Url):
        return place
    if hasattr(place, "storage_options") and is_url(str(place)):
        return Url(str(place), dict(place.storage_options))
    if isinstance(place, Path):
        return place
    text = os.fspath(place)
    return checked_url(text) if is_url(text) else Path(text)


def checked_url(text: str) -> Url:
    """Refuse a password that would pass for a host and a path, and so be shown and stored."""
    if "@" in text and _BROKEN_PASSWORD.match(text):
        raise ValueError("A URL's password holds /, ? or #. Write those as %2F, %3F and %23.")
    return Url(text)


def name_of(place: AnyLocation) -> str:
    """Return the text that a message, or anything that we store, may hold."""
    return place.without_secrets if isinstance(place, Url) else os.fspath(place)
