"""One epoch's work, planned once, so that everything that is timed does the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gpuload.clips import Clip
from gpuload.clips.clip import video_of
from gpuload.clips.errors import as_clip_error
from gpuload.decode.pyav import PyAVBackend
from gpuload.fetch.requests import plan_requests
from gpuload.fetch.types import Request, RowPart
from gpuload.index.store import IndexStore
from gpuload.index.types import VideoFile, VideoIndex
from gpuload.loader import VideoLoader
from gpuload.loader.video.loader import settings_for
from gpuload.plan.choosing import Pick
from gpuload.plan.rows import Row
from gpuload.sources.locations import Location


@dataclass(frozen=True, slots=True)
class Job:
    options: dict[str, Any]
    """These are for ``VideoLoader``, and include a ``batch_size`` and a ``num_workers``."""
    rows: list[Row]
    indexes: dict[Location, VideoIndex]

    @classmethod
    def plan(cls, clips: Sequence[Clip], **options: Any) -> "Job":
        settings = settings_for(clips, **options)
        store = IndexStore(settings.index_dir, timeout_s=settings.runtime.timeout_s)
        planner, rows, indexes = settings.planner, [], {}
        for number, clip in enumerate(settings.clips):
            with as_clip_error(clip):
                index = indexes[clip.path] = store.get(video_of(clip).absolute())
                planner.geometry.output_size(*index.stream.upright_size)
                rows.append(planner.row(Pick(number, number), clip, index, epoch=0))
        return cls(options, rows, indexes)

    @property
    def clips(self) -> list[Clip]:
        return [row.clip for row in self.rows]

    @property
    def frames(self) -> int:
        return sum(len(row.frames) for row in self.rows)

    def loader(self, **options: Any) -> VideoLoader:
        """Return a loader that has indexed its files."""
        loader = VideoLoader(self.clips, **self.options | options)
        len(loader)
        return loader

    def requests(self) -> Iterator[tuple[Clip, Request]]:
        """Yield what PyAV needs fetched for each row by itself."""
        for row in self.rows:
            index = self.indexes[row.clip.path]
            part = RowPart(0, 0, row.sorted_frames, row.crop.as_stored(index.stream.orientation))
            rules = PyAVBackend().cut_rules(index.stream, part.crop.pixels)
            for request in plan_requests([part], VideoFile.of(index), index, rules):
                yield row.clip, request
