"""Planning batches. The arithmetic is elsewhere: this gets the indexes that it needs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from gpuload._common.watch import Watch
from gpuload._common.workers import Workers
from gpuload.clips.clip import Clip, video_of
from gpuload.clips.errors import ClipError, as_clip_error, for_another_clip
from gpuload.decode.base import Backend
from gpuload.fetch.covers import with_covers, with_own_covers
from gpuload.fetch.requests import plan_requests
from gpuload.fetch.types import Request, RowPart
from gpuload.index.types import VideoFile, VideoIndex
from gpuload.loader.video.indexing import IndexedClips
from gpuload.plan.choosing import Pick
from gpuload.plan.rows import Row

PlannedRequest = tuple[Backend, Request, VideoIndex]
PlanRow = Callable[[Pick, Clip, VideoIndex], Row]


class _FilePlan(NamedTuple):
    rows: dict[int, Row | ClipError]
    """They are keyed by their picks' places in the batch."""
    requests: list[PlannedRequest]


class _Begun(NamedTuple):
    picks: list[Pick]
    errors: dict[int, ClipError]
    waits: list[Callable[[], _FilePlan]]


class Planning:
    """A file whose index must be read is planned early, by one of several threads.

    So the thread that puts the batches together reads nothing, and seldom waits.
    """

    def __init__(self, clips: IndexedClips, plan_row: PlanRow, watch: Watch) -> None:
        self._clips, self._plan_row = clips, plan_row
        threads = clips.settings.runtime.threads
        self._threads = threads and clips.store.threads_for(clips.files, threads)
        self._workers = Workers(self._threads, watch)
        self._begun: deque[_Begun] = deque()

    def ahead_of(self, steps: Iterable[list[Pick]]) -> Iterator[list[Pick]]:
        """Yield each step once enough of those after it have been begun too."""
        return shown_early(steps, 2 * self._threads, self._begin_step)

    def next_batch(self) -> tuple[list[Row | ClipError], list[PlannedRequest]]:
        """Return each pick's row or error, and the rows' requests, for the next step in turn."""
        picks, errors, waits = self._begun.popleft()
        while True:
            plans = [wait() for wait in waits]
            planned = errors | {place: row for plan in plans for place, row in plan.rows.items()}
            failed = {place: own for place, own in planned.items() if isinstance(own, ClipError)}
            if len(failed) == len(errors):
                break
            picks, errors, waits = self._begin(picks, failed)  # The other rows have moved up.
        # The longest clips go first, so that the threads finish a batch together. A clip's own
        # requests stay in order, so that the disk need not seek between them.
        requests = [request for plan in plans for request in plan.requests]
        requests.sort(key=lambda own: -own[1].whole_pixels)
        return [planned[place] for place in range(len(picks))], requests

    def stop(self) -> None:
        self._workers.stop()
        self._begun = deque()

    def _begin_step(self, picks: list[Pick]) -> None:
        errors = self._clips.errors
        numbers = (pick.clip_number for pick in picks)
        known = {place: errors[own] for place, own in enumerate(numbers) if own in errors}
        self._begun.append(self._begin(picks, known))

    def _begin(self, picks: list[Pick], errors: dict[int, ClipError]) -> _Begun:
        clips = self._clips
        by_file: dict[VideoFile, list[tuple[int, int, Pick]]] = {}
        good = ((place, pick) for place, pick in enumerate(picks) if place not in errors)
        for row, (place, pick) in enumerate(good):
            file = clips.files[video_of(clips.settings.clips[pick.clip_number])]
            by_file.setdefault(file, []).append((row, place, pick))
        waits: list[Callable[[], _FilePlan]] = []
        for file, own in by_file.items():
            task = partial(_plan_file, clips, file, own, self._plan_row)
            waits.append(task if clips.store.is_at_hand(file) else self._workers.submit(task))
        return _Begun(picks, errors, waits)


def shown_early(
    steps: Iterable[list[Pick]], rows: int, show: Callable[[list[Pick]], None]
) -> Iterator[list[Pick]]:
    """Yield each step once ``show`` has had it, and enough after it to have so many rows."""
    held: deque[list[Pick]] = deque()
    held_rows = 0
    for picks in steps:
        show(picks)
        held.append(picks)
        held_rows += len(picks) or 1
        while held and held_rows - (len(held[0]) or 1) >= rows:
            held_rows -= len(held[0]) or 1
            yield held.popleft()
    yield from held


def _plan_file(
    clips: IndexedClips, file: VideoFile, picks: list[tuple[int, int, Pick]], plan_row: PlanRow
) -> _FilePlan:
    """Each pick comes after its row's number and its place in the batch."""
    settings, parts = clips.settings, []
    own_clips = {place: settings.clips[pick.clip_number] for _, place, pick in picks}
    rows: dict[int, Row | ClipError] = {}
    try:
        with as_clip_error(own_clips[picks[0][1]], storage_too=True):
            index = clips.store.index_of(file)
            for number, place, pick in picks:
                row = rows[place] = plan_row(pick, own_clips[place], index)
                crop = row.crop.as_stored(file.stream.orientation)
                parts.append(RowPart(number, 0, row.sorted_frames, crop))
            backend = clips.router.routes[file].backends[0]
            sharing = backend.cut_rules(file.stream, parts[0].crop.pixels).sharing
            parts = with_covers(parts, settings.batching.views.rows, sharing)
            if settings.batching.chunk_frames:
                parts = with_own_covers(parts, sharing)
            rules = backend.cut_rules(file.stream, max(part.scaled.pixels for part in parts))
            requests = list(plan_requests(parts, file, index, rules))
    except ClipError as error:
        return _FilePlan({n: for_another_clip(error, clip) for n, clip in own_clips.items()}, [])
    return _FilePlan(rows, [(backend, request, index) for request in requests])
