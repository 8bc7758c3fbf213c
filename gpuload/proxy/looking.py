"""Asking the sources' storage what they are like now."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from gpuload._common.errors import StorageError
from gpuload._common.watch import Watch
from gpuload._common.wording import counted
from gpuload._common.workers import Workers, call_watched
from gpuload.clips.clip import Clip, video_of
from gpuload.clips.errors import ClipError, as_clip_error, without_traceback
from gpuload.proxy.catalogue import Catalogue
from gpuload.proxy.stamps import Stamp
from gpuload.sources.files import version_of
from gpuload.sources.folders import exists
from gpuload.sources.locations import Url
from gpuload.sources.remote import REQUESTS_IN_FLIGHT
from gpuload.sources.remote.listings import listed_versions
from gpuload.sources.versions import Version

Look = Stamp | ClipError | None
"""``None`` is for a source that the catalogue has, and that is absent or out of reach."""

_PATIENCE_S = 4
"""A server that gives no answer for so long is not waited for, if there are proxies to use."""

_log = logging.getLogger("gpuload")


def look_at(
    sources: Mapping[str, Clip], catalogue: Catalogue, has_proxy: Callable[[str], bool]
) -> dict[str, Look]:
    local, remote = {}, defaultdict[tuple[str, bool], dict[str, Clip]](dict)
    for source, clip in sources.items():
        if isinstance(clip.path, Url):
            remote[clip.path.host, has_proxy(source)][source] = clip
        else:
            local[source] = clip
    looks = call_watched(lambda: {s: _look(s, clip, catalogue) for s, clip in local.items()})
    for (_, have_proxies), clips in remote.items():
        looks |= _look_at_urls(clips, catalogue, may_do_without=have_proxies)
    return looks


def _look_at_urls(
    clips: Mapping[str, Clip], catalogue: Catalogue, *, may_do_without: bool
) -> dict[str, Look]:
    looks: dict[str, Look] = dict.fromkeys(clips)
    unchecked, problem = len(clips), None
    with Workers(REQUESTS_IN_FLIGHT, Watch(_PATIENCE_S if may_do_without else None)) as workers:
        try:
            listed = workers.call(partial(listed_versions, [clip.path for clip in clips.values()]))
            waits = workers.run_ahead(
                lambda s: _look(s, clips[s], catalogue, listed.get(clips[s].path)), clips
            )
            for source, wait in zip(clips, waits, strict=True):
                try:
                    looks[source] = wait()
                    unchecked -= 1
                except StorageError as error:
                    if not may_do_without:
                        raise
                    problem = problem or str(error)
        except (StorageError, TimeoutError) as error:
            if not may_do_without:
                raise
            silent = f"{next(s for s in clips if not looks[s])}: its server gives no answer."
            problem = problem or (str(error) if isinstance(error, StorageError) else silent)
    if problem:
        videos = counted(unchecked, "video")
        _log.warning("Using the proxies of %s unchecked, as out of reach. %s", videos, problem)
    return looks


def _look(source: str, clip: Clip, catalogue: Catalogue, version: Version | None = None) -> Look:
    record = catalogue.by_source.get(source)
    known = catalogue.failures.get(source) or record
    try:
        with as_clip_error(clip):
            version = version or version_of(clip.path)
            if not catalogue.may_know(source):  # Only the rank that builds it need read it.
                return Stamp(*version)
            return Stamp.of(video_of(clip), version, known.stamp if known else None)
    except ClipError as error:
        return None if record and not exists(clip.path) else without_traceback(error)
