"""A worker's task: decoding a group of cuts into the batch, and falling back where that fails."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuload.batch.buffer import BatchBuffer
from gpuload.clips.clip import Clip
from gpuload.clips.errors import ClipError, as_clip_error, without_traceback
from gpuload.decode.base import Backend
from gpuload.fetch.packets import fetch_alone
from gpuload.fetch.types import Cut, DecodeTask, Fetched, RowPart
from gpuload.index.types import VideoFile
from gpuload.loader.reports import timing
from gpuload.loader.video.indexing import IndexedClips
from gpuload.plan.rows import Row


@dataclass(slots=True)
class Report:
    """All that a task tells the loop's thread. It changes nothing itself but the batch's pixels."""

    seconds: dict[str, float] = field(default_factory=lambda: {"read": 0.0, "decode": 0.0})
    """How long it waited for packets, and how long it decoded."""
    errors: dict[Row, ClipError] = field(default_factory=dict)
    rescues: list[tuple[VideoFile, Backend, str]] = field(default_factory=list)
    """Each is a file that a backend failed on although a later one did not, and the reason."""


class Decoding(NamedTuple):
    clips: IndexedClips
    rows: Sequence[Row]
    buffer: BatchBuffer
    stopping: threading.Event

    def run(self, backend: Backend, fetches: Mapping[Cut, Callable[[], Fetched]]) -> Report:
        """A request or a group fails as a whole, so its parts are then tried one by one."""
        report, tasks = Report(), []
        for cut, wait in fetches.items():
            try:
                with as_clip_error(self._clip_of(cut)), timing(report.seconds, "read"):
                    tasks.append(wait().tasks[cut])
            except ClipError:
                for part in cut.parts:
                    self._decode_alone(cut.file, part, {}, report)
        if tasks and (error := self._attempt(backend, tasks, report)):
            parts = [(task.cut.file, part) for task in tasks for part in task.cut.parts]
            for file, part in parts:
                self._decode_alone(file, part, {backend: error} if len(parts) == 1 else {}, report)
        return report

    def _clip_of(self, cut: Cut) -> Clip:
        return self.rows[cut.parts[0].row].clip

    def _decode_alone(
        self, file: VideoFile, part: RowPart, failures: dict[Backend, ClipError], report: Report
    ) -> None:
        """Try each of the file's backends that has not failed yet, on this part's own packets."""
        row, backends = self.rows[part.row], self.clips.router.routes[file].backends
        for backend in backends:
            if backend in failures or self.stopping.is_set():
                continue
            entry = backend.cut_rules(file.stream, part.crop.pixels).entry
            try:
                with as_clip_error(row.clip), timing(report.seconds, "read"):
                    task = fetch_alone(part, file, self.clips.store.index_of(file), entry)
            except ClipError as unread:
                failures[backend] = without_traceback(unread)
                continue
            if error := self._attempt(backend, [task], report):
                failures[backend] = error
            else:
                report.rescues += [(file, own, why.reason) for own, why in failures.items()]
                return
        if not self.stopping.is_set():
            report.errors.setdefault(row, failures[backends[-1]])

    def _attempt(
        self, backend: Backend, tasks: Sequence[DecodeTask], report: Report
    ) -> ClipError | None:
        if self.stopping.is_set():
            return None
        try:
            with (
                as_clip_error(self._clip_of(tasks[0].cut)),
                timing(report.seconds, "decode"),
                closing(backend.decode(tasks)) as decoded,
            ):
                for frames in decoded:
                    if self.stopping.is_set():
                        break
                    self.buffer.add(frames)
        except ClipError as error:
            return without_traceback(error)
        return None
