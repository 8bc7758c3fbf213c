"""Bringing a folder of proxies up to date for a set of clips."""

import logging
import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from filelock import FileLock, Timeout

from gpuload._common import checks
from gpuload._common.atomic import write_atomically
from gpuload._common.wording import counted, examples
from gpuload._common.workers import usable_cores
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError, OnError, raise_together
from gpuload.clips.manifest import FORMAT, manifest_bytes
from gpuload.labels.classes import Classes
from gpuload.proxy.building import Builder
from gpuload.proxy.catalogue import Catalogue
from gpuload.proxy.survey import Survey, survey
from gpuload.proxy.transcode import Recipe

_log = logging.getLogger("gpuload")
_OWN_MANIFEST = re.compile(rf'{{"format": "{FORMAT}", "format_version": \d+, "root": "\."'.encode())
"""One that the user saved beside the proxies lists the sources, which lie elsewhere."""


def build_cache(
    clips: Sequence[Clip],
    classes: Classes,
    directory: Path,
    recipe: Recipe,
    *,
    manifest: str,
    num_workers: int | None,
    on_error: OnError,
    say: Callable[[str], None] = _log.warning,
) -> list[Clip]:
    """Return the clips as they are in their proxies. ``classes`` are for the manifest."""
    checks.integer("num_workers", num_workers, minimum=0, optional=True)
    checks.one_of("on_error", on_error, get_args(OnError))
    valid = isinstance(manifest, str) and manifest == Path(manifest).stem + ".json"
    checks.require(valid, "manifest", manifest, "a file name such as 'train.json'")
    keys = {path: _absolute(path) for path in dict.fromkeys(clip.path for clip in clips)}
    sources = {key: Clip(path) for path, key in keys.items()}
    _require_apart(sources, directory)

    found = survey(sources, Catalogue(directory), recipe)
    if directory.exists() and not os.access(directory, os.W_OK):
        reason = f"has no proxy that is up to date, and {directory} is read-only."
        found.errors |= {source: ClipError(sources[source], reason) for source in found.needed}
    elif found.needed or found.moved:
        with _locked(directory, say):
            catalogue = Catalogue(directory)
            found = survey(sources, catalogue, recipe, found)
            _warn_of_other_settings(found, directory)
            catalogue.add(found.moved)
            # The other ranks only wait, so this one takes every core.
            threads = usable_cores() if num_workers is None else max(num_workers, 1)
            Builder(directory, catalogue, recipe, threads, say).build(sources, found)

    if errors := [found.errors[source] for source in sources if source in found.errors]:
        if on_error == "raise" or not found.ready:
            raise_together(errors)
        warnings.warn(
            f"Leaving out the clips of {counted(len(errors), 'video')} that cannot be cached: "
            f"{examples(errors, between=' ')}",
            stacklevel=3,
        )
    ready = found.ready
    proxies = {path: directory / ready[key].proxy for path, key in keys.items() if key in ready}
    cached = [
        Clip(proxy, clip.start_s, clip.end_s, clip.label, clip.meta)
        for clip in clips
        if (proxy := proxies.get(clip.path))
    ]
    _write_manifest(cached, classes, directory / manifest)
    return cached


def _absolute(path: Path) -> str:
    """Links are kept, as they carry the names that annotations use, unless ".." follows one."""
    if ".." in path.parts:
        return os.path.join(os.path.realpath(path.parent), path.name)
    return os.path.abspath(path)


def _require_apart(sources: Mapping[str, Clip], directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise NotADirectoryError(f"{directory} is a file. Give a folder for the proxies.")
    real, named = directory.resolve(), _absolute(directory)
    for source, clip in sources.items():
        if Path(source).is_relative_to(named) or Path(source).resolve().is_relative_to(real):
            raise ValueError(
                f"{clip.path} lies inside {directory}. Cache to a folder that holds no source."
            )


@contextmanager
def _locked(directory: Path, say: Callable[[str], None]) -> Iterator[None]:
    """The system frees the lock of a process that is killed."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / ".lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        say(f"Waiting for another process that is making proxies in {directory}.")
        lock.acquire(poll_interval=0.2)
    try:
        yield
    finally:
        lock.release()


def _warn_of_other_settings(found: Survey, directory: Path) -> None:
    if old := found.other_settings:
        warnings.warn(
            f"Replacing the proxies of {counted(len(old), 'video')} in {directory}, which were "
            f"made with short_side={old[0].short_side} and fps={old[0].fps:g}. To keep both, "
            "cache to another folder.",
            stacklevel=4,
        )


def _write_manifest(clips: Sequence[Clip], classes: Classes, path: Path) -> None:
    """The proxies can be used without it, so a failure here only warns."""
    try:
        data = manifest_bytes(path, clips, classes)
        if (old := path.read_bytes() if path.exists() else None) == data:
            return
        if old is not None and not _OWN_MANIFEST.match(old):
            raise FileExistsError("another file has that name. Give another as manifest=.")
        write_atomically(path, data)
    except (OSError, ValueError) as error:
        warnings.warn(f"{path} was not written: {error}", stacklevel=4)
        return
    if old is not None:
        warnings.warn(
            f"{path} listed other clips, and now lists these. Give each set that shares a cache "
            "its own name, as in manifest='val.json'.",
            stacklevel=4,
        )
