"""What a cache calls each source, and what it names its proxy."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from gpuload.sources.folders import exists, real_path
from gpuload.sources.locations import Url, Video, is_url
from gpuload.sources.queries import lasting_name, lasting_names

_RATE = re.compile(r"pictures at \S+ fps in ")
_UNFIT = re.compile(r'[\x00-\x1f\\:*?"<>|]')
_LONGEST_BYTES = 251
_OWN_NAMES = re.compile(r"\.partial|\.building|\.lock|.*\.jsonl?", re.IGNORECASE | re.DOTALL)


def source_names(videos: Collection[Video]) -> dict[Video, str]:
    """A local file goes by its absolute path. No other name is one, or holds a secret."""
    of_urls = _url_names({video.path for video in videos if isinstance(video.path, Url)})
    names = {}
    for video in videos:
        path, rate = video
        name = of_urls[path] if isinstance(path, Url) else absolute(path)
        names[video] = name if rate is None else f"pictures at {rate!r} fps in {name}"
    return names


def absolute(path: Path) -> str:
    """Links are kept, as they carry the names that annotations use, unless ".." follows one."""
    if ".." in path.parts:
        return os.path.join(real_path(path.parent), path.name)
    return os.path.abspath(path)


def may_exist(source: str) -> bool:
    """A URL that only the catalogue names is never asked for."""
    place = _without_rate(source)
    return is_url(place) or exists(place)


def common_folder(sources: Iterable[str]) -> str:
    try:
        return os.path.commonpath(list({os.path.dirname(_as_path(source)) for source in sources}))
    except ValueError:  # They lie on several drives.
        return ""


def mirrored(source: str, root: str) -> str:
    """Return a source's path from ``root``, as a name that leads nowhere but into a cache."""
    path = os.path.splitdrive(_as_path(source)[len(root) :])[1]
    *folders, name = map(_shortened, path.strip(os.sep).split(os.sep))
    if folders and _OWN_NAMES.fullmatch(folders[0]):
        folders[0] += "_"
    return "/".join([*folders, name if name.lower().endswith(".mp4") else f"{name}.mp4"])


def _url_names(urls: Collection[Url]) -> dict[Url, str]:
    """Where only their tokens tell two URLs apart, the token may be what chooses the video."""
    names = {url: real_path(url) for url in urls}
    counts = Counter(names.values())
    alike = [url for url in urls if counts[names[url]] > 1]
    lasting = lasting_names(alike)
    for url in alike:
        if lasting[url] != lasting_name(url):
            names[url] += f"#{_digest(lasting[url])}"
    return names


def _without_rate(source: str) -> str:
    return source[rate.end() :] if (rate := _RATE.match(source)) else source


def _as_path(source: str) -> str:
    """A URL is as a path whose first folder is its host or bucket. Its names may be anything."""
    place = _without_rate(source)
    if not is_url(place):
        return place
    url = Url(place)
    names = (_UNFIT.sub("_", name) for name in [url.host, *url.key.split("/")])
    return os.sep + os.sep.join(re.sub(r"^\.|^$", "_", name) for name in names)


def _shortened(name: str) -> str:
    """A name in a bucket or an archive may be longer than a file system allows."""
    if len(encoded := name.encode(errors="surrogatepass")) <= _LONGEST_BYTES:
        return name
    start = encoded[: _LONGEST_BYTES - 17].decode(errors="ignore")
    return f"{start}-{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
