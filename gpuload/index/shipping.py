"""Writing the pack that goes with a dataset, as ``gpuload index`` does."""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from itertools import takewhile
from pathlib import Path

from gpuload._common.atomic import replacing
from gpuload._common.progress import progress
from gpuload._common.watch import Watch
from gpuload._common.workers import Workers
from gpuload.index.making import may_be_stored
from gpuload.index.names import absolute_name, steps_of
from gpuload.index.packs import shipped
from gpuload.index.packs.pack import OtherFormatError, write_pack
from gpuload.index.packs.records import SpoiltError
from gpuload.index.packs.rows import Item
from gpuload.index.packs.shipped import Shipped, sample_of, shipped_key
from gpuload.index.store import IndexStore
from gpuload.index.summary import Summary
from gpuload.index.types import VideoFile
from gpuload.sources.locations import Location, Video

_NO_VERSION = -1
"""No file has this time of change, so a row with it is always checked before it is used."""


class Shipment:
    """``fail`` is told of each video that cannot be indexed, and may raise."""

    def __init__(
        self,
        store: IndexStore,
        threads: int,
        timeout_s: float | None,
        fail: Callable[[Video, Exception], None],
    ) -> None:
        self._store, self._threads, self._timeout_s, self._fail = store, threads, timeout_s, fail
        self._files: list[VideoFile] = []
        self.damage: dict[Location, str] = {}
        """What is wrong with the videos that could be indexed only in part."""
        self.added = self.kept = 0
        """How many indexes were written, and how many more remain from an earlier pack."""

    def index(self, videos: Sequence[Video]) -> None:
        """Still pictures are left out, as they are as quick to index as to look up."""
        wanted = list(filter(may_be_stored, videos))
        with closing(self._store.summaries(wanted, self._threads)) as outcomes:
            for number, outcome in outcomes:
                if isinstance(outcome, Exception):
                    self._fail(wanted[number], outcome)
                elif not outcome.file.stream.still:
                    self._files.append(outcome.file)

    def write(self, directory: Path, root: Location) -> Path:
        """Add to any pack that is there. If a video lies outside ``root``, a wider one is taken."""
        target, earlier = directory / shipped.NAME, None
        with suppress(FileNotFoundError, SpoiltError, OtherFormatError):
            earlier = Shipped(target)
        names = _under_root([file.path for file in self._files], root)
        depths = sorted({*map(len, names), *(earlier.depths if earlier else ())})
        with replacing(target) as partial, closing(self._items(names, earlier)) as items:
            write_pack(partial, items, notes={"depths": depths})
        return target

    def _items(self, names: list[list[str]], earlier: Shipped | None) -> Generator[Item]:
        keys = [
            shipped_key(own, file.frame_rate, file.fingerprint[0])
            for own, file in zip(names, self._files, strict=True)
        ]
        summaries: dict[int, Summary] = {}
        # Two files on different hosts may have one key. Neither can be told from the other.
        counts = Counter(keys)
        tasks = [pair for pair in zip(keys, self._files, strict=True) if counts[pair[0]] == 1]
        threads = self._store.threads_for((file.video for file in self._files), self._threads)
        with Workers(threads, Watch(self._timeout_s)) as workers:
            waits = workers.run_ahead(lambda task: self._item(*task), tasks)
            shown = progress(waits, "Packing", "file", total=len(tasks), delay_s=2)
            for (key, file), wait in zip(tasks, shown, strict=True):
                try:
                    item, summaries[key] = wait()
                except Exception as error:
                    self._fail(file.video, error)
                    continue
                self.added += 1
                if damage := summaries[key].damage:
                    self.damage[file.named] = damage
                yield earlier.with_known_damage(item) if earlier else item
        for old in earlier.entries() if earlier else ():
            key = old.row.key
            self.kept += key not in counts
            # Another split may have other frames under the same name. If both stay, neither serves.
            if key not in counts or summaries.get(key, old.summary) != old.summary:
                yield old.pack.item(old.row)

    def _item(self, key: int, file: VideoFile) -> tuple[Item, Summary]:
        index = self._store.get(file.video)
        is_known = index.fingerprint == file.fingerprint and not index.pictures
        changed_ns = (file.changed_ns or 0) if is_known else _NO_VERSION
        summary, revision = Summary.of(index), int(bool(index.damaged_packets))
        item = Item.of(key, index, summary, changed_ns, revision)
        sample = 0 if index.pictures else sample_of(index)
        return item._replace(row=item.row._replace(sample=sample)), summary


def _under_root(paths: list[Location], root: Location) -> list[list[str]]:
    names = [steps_of(absolute_name(path)) for path in paths]
    folders = [steps_of(absolute_name(root.absolute())), *(own[:-1] for own in names)]
    levels = zip(*folders, strict=False)
    shared = sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, levels))
    return [own[shared:] for own in names]
