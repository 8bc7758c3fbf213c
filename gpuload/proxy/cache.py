"""Bringing a folder of proxies up to date for a set of clips."""

import errno
import json
import logging
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

from gpuload._common import checks
from gpuload._common.atomic import write_atomically
from gpuload._common.claims import Claims
from gpuload._common.messages import Message
from gpuload._common.partials import clear_scratch
from gpuload._common.wording import counted, examples
from gpuload._common.workers import default_threads
from gpuload.clips.clip import Clip, video_of
from gpuload.clips.errors import ClipError, OnError, message_of, raise_together
from gpuload.clips.manifest import FORMAT, manifest_bytes
from gpuload.decode.choices import BackendName, BackendOption, parse_backend
from gpuload.index.store import IndexStore, default_directory
from gpuload.labels.classes import Classes
from gpuload.proxy.building import SCRATCH
from gpuload.proxy.catalogue import Catalogue
from gpuload.proxy.cores import Cores
from gpuload.proxy.journals import WORK
from gpuload.proxy.names import absolute, source_names
from gpuload.proxy.preparing import TURN, prepare
from gpuload.proxy.review import review
from gpuload.proxy.sharing import Sharing
from gpuload.proxy.sizes import record_sizes
from gpuload.proxy.survey import Survey
from gpuload.proxy.transcode import Recipe
from gpuload.proxy.verdicts import has_fellow_ranks
from gpuload.sources.folders import is_inside

_log = logging.getLogger("gpuload")


def build_cache(
    clips: Sequence[Clip],
    classes: Classes,
    directory: Path,
    recipe: Recipe,
    *,
    manifest: str,
    backend: BackendName | Sequence[BackendName],
    num_workers: int | None,
    on_error: OnError,
    say: Callable[[str], None] = _log.warning,
) -> list[Clip]:
    """Return the clips as they are in their proxies. ``classes`` are for the manifest."""
    option = parse_backend(backend)
    checks.integer("num_workers", num_workers, minimum=0, optional=True)
    checks.one_of("on_error", on_error, get_args(OnError))
    valid = isinstance(manifest, str) and manifest == Path(manifest).stem + ".json"
    checks.require(valid, "manifest", manifest, "a file name such as 'train.json'")
    names = source_names(dict.fromkeys(map(video_of, clips)))
    sources = {name: Clip(path, frame_rate=rate) for (path, rate), name in names.items()}
    if directory.exists() and not directory.is_dir():
        raise NotADirectoryError(f"{directory} is a file. Give a folder for the proxies.")

    found = Survey(sources, Catalogue(directory), recipe, on_error)
    if directory.exists() and not os.access(directory, os.W_OK):
        _use_as_it_is(found, max(num_workers or default_threads(), 1))
    else:
        _bring_up_to_date(found, option, num_workers, say)

    if errors := [found.errors[source] for source in sources if source in found.errors]:
        if on_error == "raise" or not found.ready:
            raise_together(errors)
        start = f"Leaving out the clips of {counted(len(errors), 'video')} that cannot be cached:"
        listed = examples([message_of(error) for error in errors], between=" ")
        warnings.warn(Message.joined(" ", [start, listed]), stacklevel=3)
    ready = found.ready
    proxies = {video: directory / ready[n].proxy for video, n in names.items() if n in ready}
    cached = [
        Clip(proxy, clip.start_s, clip.end_s, clip.label, clip.meta, segments=clip.segments)
        for clip in clips
        if (proxy := proxies.get(video_of(clip)))
    ]
    _write_manifest(cached, classes, directory / manifest)
    return cached


def _bring_up_to_date(
    found: Survey, backend: BackendOption, num_workers: int | None, say: Callable[[str], None]
) -> None:
    catalogue, directory = found.catalogue, found.catalogue.directory
    claims = Claims(claims_folder := directory / WORK / "claims")
    if found.needed or found.moved or found.unreviewed or (found.unreached and has_fellow_ranks()):
        _require_apart(found.sources, directory)
        directory.mkdir(parents=True, exist_ok=True)
        clear_scratch(directory / SCRATCH, claims.is_any_held)
        with claims:
            try:
                cores, store = Cores(claims, num_workers), IndexStore(default_directory())
                prepare(found, claims, store, cores.count, say)
                Sharing(found, claims, cores, store, backend, say).run()
            except OSError as error:
                raise _explained(error, directory) from error.__cause__
            with suppress(OSError), claims.turn(TURN):  # If this fails, the journals still serve.
                catalogue.write()
    elif catalogue.has_journals():  # They may be a killed run's.
        with claims, suppress(OSError):
            if claims.take(TURN):
                catalogue.write()
    record_sizes(found, Claims(claims_folder), num_workers, say)
    clear_scratch(directory / SCRATCH, claims.is_any_held)


def _explained(error: OSError, directory: Path) -> OSError:
    if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return error
    advice = "The finished proxies are kept: make room, and run this again to go on."
    return OSError(error.errno, f"{error.strerror} in {directory}. {advice}")


def _use_as_it_is(found: Survey, threads: int) -> None:
    """A cache that cannot be written gives the proxies that are right, and errors for the rest."""
    if found.unreviewed:
        review(found, IndexStore(default_directory()), threads, stacklevel=5)
    reason = f"has no proxy that is up to date, and {found.catalogue.directory} is read-only."
    found.errors |= {source: ClipError(found.sources[source], reason) for source in found.needed}


def _require_apart(sources: Mapping[str, Clip], directory: Path) -> None:
    named = absolute(directory)
    for path in (clip.path for clip in sources.values() if isinstance(clip.path, Path)):
        if Path(absolute(path)).is_relative_to(named) or is_inside(path, directory):
            raise ValueError(
                f"{path} lies inside {directory}. Cache to a folder that holds no source."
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
