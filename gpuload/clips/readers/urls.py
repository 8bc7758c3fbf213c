"""Which URLs a file may name. One that was downloaded must not make us fetch anything unasked."""

import posixpath
import re
from dataclasses import dataclass, replace
from urllib.parse import unquote, urlsplit

from gpuload._common.messages import Message
from gpuload.sources.folders import is_inside
from gpuload.sources.locations import Location, Url, checked_url, is_url
from gpuload.sources.queries import Role, parameters

_CHAIN = re.compile(r"[^?]*::[\w+.-]+://")
_CLIMBS = re.compile(r"(^|[/\\])\.\.($|[/\\;])")
_NOT_ALLOWED = (
    "{url} is a URL that does not lie under a given {@root}. If you trust this file, pass "
    "{allow_urls=True}, or else give a {root=} that the URL lies under."
)


@dataclass(frozen=True, slots=True)
class UrlRule:
    root: Location | None = None
    """The one that the user gave."""
    allows_all: bool = False

    def locate(self, name: str, start: Location) -> Url | None:
        """Return the URL that a name means from the folder ``start``, if it means one."""
        if "::" in name and _CHAIN.match(name):
            raise ValueError(
                "a chain of URLs with :: between them is never opened. "
                "Name an archive as a folder, as in s3://bucket/videos.zip/a.mp4."
            )
        if is_url(name):
            return self._admit(checked_url(name))
        if not isinstance(start, Url) or name.startswith(("/", "~/")):
            return None
        name = posixpath.normpath(name)
        if _climbs(name):
            return self._admit((start / name).plain())
        return start / name

    def _admit(self, url: Url) -> Url:
        """Return the URL, with the root's credentials if it lies under the root, or else raise."""
        if isinstance(self.root, Url) and self.covers(url):
            return _with_credentials(url, self.root)
        if not self.allows_all:
            raise ValueError(Message(_NOT_ALLOWED, url=url))
        return url

    def covers(self, url: Url) -> bool:
        """Whether it lies under the root, however a server or a client may read it."""
        if not isinstance(self.root, Url) or not is_inside(url, self.root) or _climbs(url.key):
            return False
        return not url.is_web or _user(url) in ("", _user(self.root))


def _climbs(path: str) -> bool:
    """Each proxy on the way may undo one more round of escapes."""
    while (plainer := unquote(path)) != path:
        path = plainer
    return bool(_CLIMBS.search(path))


def _user(url: Url) -> str:
    return urlsplit(url.text).netloc.rpartition("@")[0]


def _with_credentials(url: Url, root: Url) -> Url:
    """A URL that has a token or signature of its own keeps just that."""
    text = url.text
    if url.is_web and root.text != root.without_secrets:
        own = parameters(url, *Role)
        names = {pair.partition("=")[0] for pair in own}
        if not parameters(url, Role.TOKEN, Role.SIGNATURE):
            own += [p for p in parameters(root, *Role) if p.partition("=")[0] not in names]
        netloc = urlsplit(root.text).netloc
        text = urlsplit(text)._replace(netloc=netloc, query="&".join(own)).geturl()
    return replace(root, text=text)
