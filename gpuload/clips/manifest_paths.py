"""How a manifest spells its clips' paths: from one root, and with no secret."""

import os
import warnings
from collections.abc import Collection
from itertools import takewhile
from pathlib import Path

from gpuload._common.wording import counted
from gpuload.sources.folders import plain_folder, real_path
from gpuload.sources.locations import Location, Url, is_url
from gpuload.sources.queries import Role, lasting_names, parameters, public_name

_WAY_OUT = "List such URLs in a table of your own, or save the clips that cache() returns."


def spelled(places: Collection[Location], manifest: Path) -> tuple[str, dict[Location, str]]:
    """Return the root, and each place as seen from it. A URL that is not under it is whole."""
    urls = _public_names([place for place in places if isinstance(place, Url)], manifest)
    names: dict[Location, str] = {}
    if urls and len(urls) == len(places):
        root = _common_folder(urls.values())
        names.update((url, _from_root(name, root)) for url, name in urls.items())
        return root, names
    root, paths = _relative([p for p in places if isinstance(p, Path)], manifest.parent)
    names.update([*paths.items(), *urls.items()])
    return root, names


def _relative(paths: list[Path], home: Path) -> tuple[str, dict[Path, str]]:
    """Return the root as seen from ``home``, and each path as seen from the root."""
    parts = {path: os.path.split(path) for path in paths}
    folders = {f: os.path.abspath(plain_folder(f)) for f in {f for f, _ in parts.values()}}
    base = os.path.abspath(plain_folder(str(home)))
    try:
        top = os.path.commonpath(list(folders.values()) or [base])
        top = base if Path(top).is_relative_to(base) else top
        root = os.path.relpath(top, base)
    except ValueError:  # They are on several drives, between which there is no relative path.
        return ".", {p: Path(folders[f], name).as_posix() for p, (f, name) in parts.items()}
    if real_path(os.path.join(base, root)) != real_path(top):  # A link leads elsewhere.
        root = os.path.relpath(top, real_path(base))
    inner = {folder: Path(full).relative_to(top) for folder, full in folders.items()}
    return Path(root).as_posix(), {p: (inner[f] / n).as_posix() for p, (f, n) in parts.items()}


def _public_names(urls: list[Url], manifest: Path) -> dict[Url, str]:
    """Leave out the credentials. Raise if what is left might name another video."""
    names = {url: public_name(url) for url in urls}
    if len({url.text for url in urls}) < len(urls):
        _require_one_endpoint(urls, manifest)
    if not (shortened := [url for url, name in names.items() if name != url.text]):
        return names
    lasting = lasting_names(shortened)
    seen: dict[str, str] = {}
    for url in shortened:
        if parameters(url, Role.UNKNOWN):
            raise ValueError(
                f"{manifest} cannot hold {url}, as a part of its query could be either a secret "
                f"or a part of the video's name. {_WAY_OUT}"
            )
        if seen.setdefault(names[url], lasting[url]) != lasting[url]:
            raise ValueError(
                f"{manifest} cannot hold {url}, as only a token or key tells it from another URL, "
                f"and a manifest holds no secret. {_WAY_OUT}"
            )
    warnings.warn(
        f"{manifest} leaves out the password, token or signature of "
        f"{counted(len(shortened), 'URL')}, such as {shortened[0]}. To load it, give a root "
        "that has one, or sign each clip's URL again.",
        stacklevel=6,
    )
    return names


def _require_one_endpoint(urls: list[Url], manifest: Path) -> None:
    seen: dict[str, str] = {}
    for url in urls:
        if seen.setdefault(url.text, real := real_path(url)) != real:
            raise ValueError(
                f"{manifest} cannot hold {url}, as only a UPath's endpoint tells it from another "
                "URL. Save each endpoint's clips in a manifest of their own."
            )


def _common_folder(urls: Collection[str]) -> str:
    """Return the deepest folder that holds them all, or ``.`` if they are on several hosts."""
    folders = {url.partition("?")[0].rpartition("/")[0] for url in urls}
    levels = zip(*(folder.split("/") for folder in folders), strict=False)
    common = "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
    return common if is_url(common) else "."


def _from_root(url: str, root: str) -> str:
    """Return the name under the root, if joining the two gives exactly this URL again."""
    if root == ".":
        return url
    name = Url(url).key.removeprefix(Url(root).key).lstrip("/")
    is_plain = not {"", ".", ".."} & set(name.split("/"))
    return name if is_plain and str(Url(root) / name) == url else url
