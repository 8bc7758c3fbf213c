"""What tells that a source has changed, without reading all of it."""

import hashlib
from contextlib import suppress
from typing import NamedTuple

from gpuload.index.pictures import picture_names
from gpuload.sources.files import open_source, version_of
from gpuload.sources.folders import exists
from gpuload.sources.locations import Location, Url, Video
from gpuload.sources.versions import Version

_END_BYTES = 1 << 16


class Stamp(NamedTuple):
    """One with only a version is a glance at a source that has never had a stamp."""

    size: int
    modified_ns: int
    changed_ns: int
    ends: str = ""
    """A digest of its first and last bytes."""
    pictures: tuple[str, ...] = ()
    """For a folder of pictures: the first, the last, and the name that would follow."""

    @classmethod
    def of(cls, video: Video, version: Version, known: "Stamp | None" = None) -> "Stamp":
        """Nothing is read if the source is still as the ``known`` stamp has it."""
        if video.frame_rate is not None:
            return cls._of_pictures(video, version, known)
        if known and known.ends and known[:3] == version:
            return known
        return cls(*version, _digest(_ends_of(video.path, version)))

    @classmethod
    def _of_pictures(cls, video: Video, version: Version, known: "Stamp | None") -> "Stamp":
        """A folder keeps its version when its pictures are written anew. A bucket's has none."""
        folder = video.path

        def with_pictures(names: tuple[str, ...]) -> Version:
            first, last = (version_of(folder / name) for name in names[:2])
            return Version(*map(sum, zip(version, first, last, strict=True)))

        if known and known.pictures and not exists(folder / known.pictures[-1]):
            with suppress(FileNotFoundError):
                if known[:3] == with_pictures(known.pictures):
                    return known
        listed = picture_names(folder)
        names = listed.name(0), listed.name(listed.length - 1), listed.name(listed.length)
        whole = with_pictures(names)
        # With the rate in it, this is never taken for the stamp of a file, such as a tar.
        said = ascii((video.frame_rate, names)).encode()
        ends = b"".join(_ends_of(folder / name, whole) for name in names[:2])
        return cls(*whole, _digest(said + ends), names)

    @property
    def version(self) -> Version:
        return Version(*self[:3])

    @property
    def content(self) -> tuple[int, int, str]:
        """The part that a move, a new owner or ``cp -p`` leaves as it was."""
        return self.size, self.modified_ns, self.ends


def _ends_of(path: Location, version: Version) -> bytes:
    if isinstance(path, Url) and not version.changed_ns:  # Its server has a tag for its content.
        return b""
    with open_source(path) as file:
        last = max(file.size() - _END_BYTES, 0)
        return file.read_at(0, _END_BYTES) + file.read_at(last, _END_BYTES)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
