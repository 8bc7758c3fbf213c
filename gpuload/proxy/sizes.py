"""The sizes of the sources of proxies that were made before a proxy's tag had one.

They go into the catalogue. To tag a proxy would change a file that other jobs may be loading.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from gpuload._common.claims import Claims
from gpuload._common.wording import counted
from gpuload._common.workers import default_threads
from gpuload.clips.clip import video_of
from gpuload.clips.errors import ClipError, as_clip_error
from gpuload.index.store import IndexStore, default_directory
from gpuload.index.types import Size
from gpuload.proxy.catalogue import Catalogue, Record
from gpuload.proxy.journals import NAME
from gpuload.proxy.preparing import TURN
from gpuload.proxy.survey import Survey
from gpuload.sources.locations import Location


def record_sizes(
    found: Survey, claims: Claims, num_workers: int | None, say: Callable[[str], None]
) -> None:
    """Few programs need the sizes, so a failure here stops none. The next call tries again."""
    if not found.unmeasured:
        return
    with suppress(OSError), claims, claims.turn(TURN):
        found.catalogue.refresh()  # Another process may have had its turn first.
        if not (sources := found.unmeasured):
            return
        videos = counted(len(sources), "video")
        say(f"Recording the sizes of {videos}, whose proxies an earlier gpuload made.")
        clips, records = [found.sources[source] for source in sources], []
        store, threads = IndexStore(default_directory()), num_workers or default_threads()
        with store.get_many([video_of(clip) for clip in clips], threads) as waits:
            for source, clip, wait in zip(sources, clips, waits, strict=True):
                with suppress(ClipError), as_clip_error(clip, storage_too=True):
                    size = wait().original_size or ()
                    records.append(found.catalogue.by_source[source]._replace(source_size=size))
        found.catalogue.write(records)


def recorded_size(proxy: Location) -> Size | None:
    """Return the size of a proxy's source, if the catalogue in a folder above it has that."""
    if not isinstance(proxy, Path):
        return None
    for directory in proxy.parents:
        with suppress(OSError, ValueError):  # A file of that name may be no catalogue.
            edition = (directory / NAME).stat()
            records = _records(directory, edition.st_size, edition.st_mtime_ns)
            record = records.get(proxy.relative_to(directory).as_posix())
            if record and record.source_size and record.proxy_bytes == proxy.stat().st_size:
                return record.source_size
    return None


@lru_cache(maxsize=8)
def _records(directory: Path, *edition: int) -> dict[str, Record]:
    return {record.proxy: record for record in Catalogue(directory).by_source.values()}
