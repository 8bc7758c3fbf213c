"""All the indexes that an ``index_dir`` leads to: a shelf of our own, and any that were shipped."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuload._common.claims import Claims
from gpuload._common.directories import index_directory, users_index_directory
from gpuload._common.errors import StorageError
from gpuload._common.messages import Message
from gpuload.index.names import Name, absolute_name, key_of_name, steps_of
from gpuload.index.packs import shipped, tidying
from gpuload.index.packs.pack import Entry, OtherFormatError
from gpuload.index.packs.records import SpoiltError
from gpuload.index.packs.rows import Item
from gpuload.index.packs.shelf import Shelf
from gpuload.index.packs.shipped import Shipped
from gpuload.index.summary import Summary
from gpuload.sources.files import version_of
from gpuload.sources.locations import Location, Url, Video
from gpuload.sources.versions import Version

_log = logging.getLogger("gpuload")


class Library:
    """Making one reads the packs' tables, in a thread that may stall. Threads may share it."""

    def __init__(self, directory: Location) -> None:
        self.problem: str | None = None
        """Why some indexes are not on disk, if they should have been."""
        self._given = directory
        self._shipped: Shipped | None = None
        self.directory = self._own_directory(was_shipped=self._open_shipped())
        self._first_shipped = self._shipped
        self.shelf = Shelf(self.directory / "packs")
        self.shelf.refresh()

    def claims(self) -> Claims:
        return Claims(self.directory / "claims")

    def find(self, video: Video, version: Version) -> Entry | None:
        """Nothing is read. An entry that ``is_doubtful`` may be that of another file."""
        return self.find_named(absolute_name(video.path), video.frame_rate, version)

    def find_named(self, name: Name, frame_rate: float | None, version: Version) -> Entry | None:
        own = (
            self.shelf.find(key_of_name(name, frame_rate), version)
            if self.shelf.tables.by_name
            else None
        )
        other = self._shipped and self._shipped.find(steps_of(name), frame_rate, version.size)
        return other if other and (not own or other.row.revision > own.row.revision) else own

    def first_shipped(self, video: Video, size: int) -> Summary | None:
        """Return what the shipped pack said of a file when this library was made."""
        steps = steps_of(absolute_name(video.path))
        entry = self._first_shipped and self._first_shipped.find(steps, video.frame_rate, size)
        return entry.summary if entry else None

    @staticmethod
    def is_doubtful(entry: Entry, version: Version) -> bool:
        """Only a shipped index is found for another version than it was made from."""
        return entry.row[1:4] != version

    def refresh(self) -> None:
        self.shelf.refresh()

    def reopen(self) -> None:
        """Look at everything afresh, as a pack has turned out to be gone."""
        self.shelf.refresh()
        if self._shipped:
            self._open_shipped()

    def save(self, items: Sequence[Item], aliases: Mapping[int, int]) -> bool:
        """Write one pack, and return whether it is there."""
        latest = {item.row.key: self._after_its_forerunners(item) for item in items}
        try:
            # Only what took more than indexing to learn is worth waiting for the disk.
            self.shelf.add(latest.values(), aliases, sync=any(own.row.revision for own in items))
        except OSError as error:
            self.problem = f"{self.directory} cannot be written: {error.strerror}"
            return False
        self.shelf.refresh()
        return True

    def tidy(self, claims: Claims, *, only_if_crowded: bool = False) -> None:
        """It is left to any other process that is at it already."""
        if (not only_if_crowded or tidying.is_crowded(self.shelf)) and claims.take("tidying"):
            try:
                tidying.tidy(self.shelf)
            finally:
                claims.release("tidying")

    def _after_its_forerunners(self, item: Item) -> Item:
        """The machine that wrote one of them may have a clock that is ahead of ours."""
        times_ns = [row.written_ns + 1 for _, row in self.shelf.tables.entries(item.row.key)]
        written_ns = max([item.row.written_ns, *times_ns])
        return item._replace(row=item.row._replace(written_ns=written_ns))

    def _open_shipped(self) -> bool:
        """Return whether there is such a pack, even one that cannot be used."""
        path = self._given / shipped.NAME
        try:
            if not self._shipped or self._shipped.version != version_of(path):
                self._shipped = Shipped(path)
        except (SpoiltError, OtherFormatError) as error:
            self._shipped = None
            _log.warning(
                "gpuload cannot use %s, as %s, and indexes the videos itself. "
                "Make it again with `gpuload index`.",
                f"{path}",
                str(error) or "it is damaged",
            )
        except StorageError:
            raise
        except OSError as error:
            if isinstance(path, Url) and self._shipped is None:
                template = (
                    "{path} cannot be read ({why}). A URL serves as {@index_dir} only if it holds "
                    "what `gpuload index` has written."
                )
                why = error.strerror or "there is no such file"
                raise ValueError(Message(template, path=f"{path}", why=why)) from None
            self._shipped = None
            return False
        return True

    def _own_directory(self, was_shipped: bool) -> Path:
        """What a shipped pack lacks is kept beside it, or else where it would have been without."""
        usual = index_directory().expanduser().absolute()
        if isinstance(self._given, Path) and (not was_shipped or os.access(self._given, os.W_OK)):
            return self._given
        return users_index_directory() if usual == self._given else usual
