"""Fetching a remote video once, as it is read several times while its proxy is made."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuload._common.partials import partial_name
from gpuload._common.watch import Step
from gpuload.clips.clip import Clip
from gpuload.clips.errors import as_clip_error
from gpuload.sources.files import open_source
from gpuload.sources.locations import Url
from gpuload.sources.ranged_files import RangedFile
from gpuload.sources.versions import Version

_REQUEST_BYTES = 8 << 20
_REQUESTS_AT_ONCE = 4
_LARGE_BYTES = 256 << 20
_WITH_TABLES = (".mp4", ".m4v", ".mov")
"""These are indexed without being read through, so a large one needs no room on the disk."""


def is_worth_copying(clip: Clip, version: Version) -> bool:
    """What has no size may be a folder, and its copy would pass for an empty file."""
    is_large_mp4 = version.size > _LARGE_BYTES and clip.path.suffix.lower() in _WITH_TABLES
    is_remote_file = isinstance(clip.path, Url) and clip.frame_rate is None and version.size > 0
    return is_remote_file and not is_large_mp4


@contextmanager
def local_copy(clip: Clip, version: Version, scratch: Path) -> Iterator[Path]:
    """The copy has its source's suffix, which FFmpeg takes as a hint at the format."""
    suffix = clip.path.suffix
    folder = scratch / partial_name(Path("source"))
    copy = folder / f"source{suffix if suffix[1:].isalnum() and len(suffix) < 16 else ''}"
    folder.mkdir()
    try:
        with copy.open("wb") as file:
            for data in _bytes_of(clip, version):
                with Step("writing", copy):
                    file.write(data)
        yield copy
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _bytes_of(clip: Clip, version: Version) -> Iterator[memoryview]:
    """It is a generator so that a failure to write the copy is never blamed on the clip."""
    buffer = memoryview(bytearray(min(version.size, _REQUEST_BYTES * _REQUESTS_AT_ONCE)))
    with as_clip_error(clip), open_source(clip.path, version.fingerprint) as file:
        assert isinstance(file, RangedFile)
        for start in range(0, version.size, len(buffer)):
            data = buffer[: version.size - start]
            places = range(0, len(data), _REQUEST_BYTES)
            file.read_ranges([(start + at, data[at : at + _REQUEST_BYTES]) for at in places])
            yield data
