"""Bringing a folder of proxies up to date for a set of clips."""

import json
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import get_args

from filelock import FileLock, Timeout

from gpuload._common import checks
from gpuload._common.atomic import write_atomically
from gpuload._common.messages import Message
from gpuload._common.partials import clear_scratch
from gpuload._common.wording import counted, examples
from gpuload._common.workers import call_watched, usable_cores
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError, OnError, message_of, raise_together
from gpuload.clips.manifest import FORMAT, manifest_bytes
from gpuload.index.store import IndexStore, default_directory
from gpuload.labels.classes import Classes
from gpuload.proxy.building import SCRATCH, Builder
from gpuload.proxy.catalogue import Catalogue
from gpuload.proxy.review import review
from gpuload.proxy.survey import Survey, survey
from gpuload.proxy.transcode import Recipe
from gpuload.sources.folders import is_inside, real_path

_LOCK = ".lock"
_log = logging.getLogger("gpuload")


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

    found = call_watched(partial(survey, sources, Catalogue(directory), recipe, on_error))
    # The other ranks only wait, so this one takes every core.
    threads = usable_cores() if num_workers is None else max(num_workers, 1)
    store = IndexStore(default_directory())
    if directory.exists() and not os.access(directory, os.W_OK):
        _use_as_it_is(sources, found, directory, store, threads)
    elif found.needed or found.moved or found.unreviewed:
        with _locked(directory, say):
            clear_scratch(directory / SCRATCH)
            catalogue = Catalogue(directory)
            found = call_watched(partial(survey, sources, catalogue, recipe, on_error, found))
            _warn_of_other_settings(found, directory)
            catalogue.add(found.moved)
            builder = Builder(directory, catalogue, store, recipe, threads, say)
            builder.remove_misread(sources, found)
            builder.build(sources, found)
    elif (directory / SCRATCH).exists():
        # It is a killed run's, unless another process holds the lock and is at work in it.
        with suppress(OSError), FileLock(directory / _LOCK, timeout=0):
            clear_scratch(directory / SCRATCH)

    if errors := [found.errors[source] for source in sources if source in found.errors]:
        if on_error == "raise" or not found.ready:
            raise_together(errors)
        start = f"Leaving out the clips of {counted(len(errors), 'video')} that cannot be cached:"
        listed = examples([message_of(error) for error in errors], between=" ")
        warnings.warn(Message.joined(" ", [start, listed]), stacklevel=3)
    ready = found.ready
    proxies = {path: directory / ready[key].proxy for path, key in keys.items() if key in ready}
    cached = [
        Clip(proxy, clip.start_s, clip.end_s, clip.label, clip.meta)
        for clip in clips
        if (proxy := proxies.get(clip.path))
    ]
    _write_manifest(cached, classes, directory / manifest)
    return cached


def _use_as_it_is(
    sources: Mapping[str, Clip], found: Survey, directory: Path, store: IndexStore, threads: int
) -> None:
    """A cache that cannot be written gives the proxies that are right, and errors for the rest."""
    if found.unreviewed:
        review(sources, found, store, threads)
    reason = f"has no proxy that is up to date, and {directory} is read-only."
    found.errors |= {source: ClipError(sources[source], reason) for source in found.needed}


def _absolute(path: Path) -> str:
    """Links are kept, as they carry the names that annotations use, unless ".." follows one."""
    if ".." in path.parts:
        return os.path.join(real_path(path.parent), path.name)
    return os.path.abspath(path)


def _require_apart(sources: Mapping[str, Clip], directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise NotADirectoryError(f"{directory} is a file. Give a folder for the proxies.")
    named = _absolute(directory)
    for source, clip in sources.items():
        if Path(source).is_relative_to(named) or is_inside(source, directory):
            raise ValueError(
                f"{clip.path} lies inside {directory}. Cache to a folder that holds no source."
            )


@contextmanager
def _locked(directory: Path, say: Callable[[str], None]) -> Iterator[None]:
    """The system frees the lock of a process that is killed."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / _LOCK)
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
        start = f"Replacing the proxies of {counted(len(old), 'video')} in {directory},"
        end = ". To keep both, cache to another folder."
        warnings.warn(
            Message.joined("", [start, " which were ", old[0].made_with, end]), stacklevel=4
        )


def _write_manifest(clips: Sequence[Clip], classes: Classes, path: Path) -> None:
    """The proxies can be used without it, so a failure here only warns."""
    try:
        data = manifest_bytes(path, clips, classes)
        if (old := path.read_bytes() if path.exists() else None) == data:
            return
        if old is not None and not _is_a_caches_manifest(old):
            raise FileExistsError(
                Message("another file has that name. Give another as {manifest=}.")
            )
        write_atomically(path, data)
    except (OSError, ValueError) as error:
        note = Message("{path} was not written: {why}", path=path, why=message_of(error))
        warnings.warn(note, stacklevel=4)
        return
    if old is not None:
        template = (
            "{path} listed other clips, and now lists these. Give each set that shares a cache "
            "its own name, as in {manifest='val.json'}."
        )
        warnings.warn(Message(template, path=path), stacklevel=4)


def _is_a_caches_manifest(data: bytes) -> bool:
    """One that the user saved beside the proxies lists the sources, which lie elsewhere."""
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        saved = json.loads(data)
        return bool(saved["format"] == FORMAT and saved["root"] == ".")
    return False
