"""A worker's task: decoding a group of cuts into the batch, and falling back where that fails."""

import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuload._common.watch import Step
from gpuload.batch.buffer import Buffer
from gpuload.clips.errors import ClipError, UnreadClipError, as_clip_error, without_traceback
from gpuload.decode.base import Backend, Frames
from gpuload.decode.routing import Router
from gpuload.fetch.packets import fetch_alone
from gpuload.fetch.read_ahead import Wait
from gpuload.fetch.types import Cut, DecodeTask, RowPart
from gpuload.index.types import VideoFile, VideoIndex
from gpuload.loader.reports import timing
from gpuload.plan.rows import Row

_PIXELS_A_SECOND = 5e6
_PACKETS_A_SECOND = 1e3
"""A decoder is slower than these only if it has stalled."""

Rescues = dict[tuple[VideoFile, Backend], str]
"""Why a backend failed on a file that a later one then decoded. An epoch's tasks share it."""

Decode = Callable[[Backend, Sequence[DecodeTask]], Generator[Frames]]


def _in_this_thread(backend: Backend, tasks: Sequence[DecodeTask]) -> Generator[Frames]:
    return backend.decode(tasks)


@dataclass(slots=True)
class Report:
    """What a task tells the loop's thread."""

    seconds: dict[str, float] = field(default_factory=lambda: {"read": 0.0, "decode": 0.0})
    """How long it waited for packets, and how long it decoded."""
    errors: dict[Row, ClipError] = field(default_factory=dict)


class Decoding(NamedTuple):
    router: Router
    index_of: Callable[[VideoFile], VideoIndex]
    rows: Sequence[Row]
    buffer: Buffer
    stopping: threading.Event
    rescues: Rescues
    decode: Decode = _in_this_thread

    def run(self, backend: Backend, fetches: Mapping[Cut, Wait]) -> Report:
        """A request or a group fails as a whole, so its parts are then tried one by one."""
        report, tasks = Report(), []
        for cut, wait in fetches.items():
            with timing(report.seconds, "read"):
                fetched = wait()
            if fetched and self._still_takes(backend, cut.file):
                tasks.append(fetched.tasks[cut])
                continue
            for part in cut.parts:
                self._decode_alone(cut.file, part, {}, report)
        if tasks and (error := self._attempt(backend, tasks, report)):
            parts = [(task.cut.file, part) for task in tasks for part in task.cut.parts]
            for file, part in parts:
                self._decode_alone(file, part, {backend: error} if len(parts) == 1 else {}, report)
        return report

    def _decode_alone(
        self, file: VideoFile, part: RowPart, failures: dict[Backend, ClipError], report: Report
    ) -> None:
        """Try each of the file's backends that has not failed yet, on this part's own packets."""
        row, backends = self.rows[part.row], self.router.routes[file].backends
        if any(row.pick.is_other_view_of(failed.pick) for failed in report.errors):
            return  # The row is lost with another view of its clip, and a retry may take long.
        for backend in backends:
            if _unread(failures):  # Another backend would read from the same storage.
                break
            if (
                backend in failures
                or not self._still_takes(backend, file)
                or self.stopping.is_set()
            ):
                continue
            entry = backend.cut_rules(file.stream, part.crop.pixels).entry
            try:
                with as_clip_error(row.clip, storage_too=True), timing(report.seconds, "read"):
                    task = fetch_alone(part, file, self.index_of(file), entry)
            except ClipError as unread:
                failures[backend] = without_traceback(unread)
                continue
            if error := self._attempt(backend, [task], report):
                failures[backend] = error
                continue
            for failed, why in failures.items():
                if not failed.keeps_failed_files:
                    self.rescues[file, failed] = why.reason
            return
        if not self.stopping.is_set():
            report.errors.setdefault(row, _unread(failures) or failures[backends[-1]])

    def _attempt(
        self, backend: Backend, tasks: Sequence[DecodeTask], report: Report
    ) -> ClipError | None:
        if self.stopping.is_set():
            return None
        clip = self.rows[tasks[0].cut.parts[0].row].clip
        try:
            with (
                as_clip_error(clip, storage_too=True),
                _decoding_step(tasks) as step,
                timing(report.seconds, "decode"),
                closing(self.decode(backend, tasks)) as decoded,
            ):
                for frames in decoded:
                    if self.stopping.is_set():
                        break
                    self.buffer.add(frames)
                    step.note_progress()
        except ClipError as error:
            return without_traceback(error)
        except MemoryError as error:
            routes = [self.router.routes[task.cut.file] for task in tasks]
            if not backend.uses_gpu or any(route.backends[-1] is backend for route in routes):
                raise
            cause = str(error)
        else:
            return None
        self.router.leave_gpu(cause)  # Until now, the traceback has held the failed decoder.
        return ClipError(clip, f"{backend.name} ran out of GPU memory.")

    def _still_takes(self, backend: Backend, file: VideoFile) -> bool:
        """A file may have left the backend since its batch was planned."""
        is_routed = backend in self.router.routes[file].backends
        return is_routed and (file, backend) not in self.rescues


def _unread(failures: Mapping[Backend, ClipError]) -> ClipError | None:
    return next((error for error in failures.values() if isinstance(error, UnreadClipError)), None)


def _decoding_step(tasks: Sequence[DecodeTask]) -> Step:
    """A decoder may go through a long span, or a whole batch, before it gives any frame."""
    allowance_s = 0.0
    for cut in (task.cut for task in tasks):
        pixels = cut.file.stream.height * cut.file.stream.width
        packets = sum(span.stop - span.first for span in cut.spans)
        allowance_s += packets * (1 / _PACKETS_A_SECOND + pixels / _PIXELS_A_SECOND)
    paths = dict.fromkeys(f"{task.cut.file.path}" for task in tasks)
    return Step("decoding", " or ".join(paths), allowance_s)
