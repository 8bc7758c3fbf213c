"""One epoch's work, planned once, so that everything that is timed does the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuload.clips import Clip
from gpuload.clips.errors import as_clip_error
from gpuload.fetch import Piece, StepLimits, split
from gpuload.index import IndexStore, VideoIndex
from gpuload.loader import VideoLoader
from gpuload.loader.video.loader import settings_for
from gpuload.plan import PlannedClip


@dataclass(frozen=True, slots=True)
class Job:
    options: dict[str, Any]
    """For ``VideoLoader``, with a ``batch_size`` and a ``num_workers``."""
    rows: list[PlannedClip]
    indexes: dict[Path, VideoIndex]

    @classmethod
    def plan(cls, clips: Sequence[Clip], **options: Any) -> "Job":
        settings = settings_for(clips, **options)
        store, planner = IndexStore(settings.index_dir), settings.planner
        rows, indexes = [], {}
        for position, clip in enumerate(settings.clips):
            with as_clip_error(clip):
                index = indexes[clip.path] = store.get(clip.path.absolute())
                planner.geometry.output_size(*index.stream.upright_size)
            rows.append(planner.row(clip, index, position, 0))
        return cls(options, rows, indexes)

    @property
    def clips(self) -> list[Clip]:
        return [row.clip for row in self.rows]

    @property
    def frames(self) -> int:
        return sum(len(row.frames) for row in self.rows)

    def loader(self, **options: Any) -> VideoLoader:
        """With its files indexed."""
        loader = VideoLoader(self.clips, **self.options | options)
        len(loader)
        return loader

    def pieces(self) -> Iterator[Piece]:
        """Each row's by itself. Their index is in :attr:`indexes`."""
        store = IndexStore(None)
        for number, row in enumerate(self.rows):
            index = self.indexes[row.clip.path]
            yield from split({number: row}, store.file(index), index, StepLimits())
