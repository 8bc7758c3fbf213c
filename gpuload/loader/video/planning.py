"""Planning one batch. The arithmetic is elsewhere: this looks up the indexes that it needs."""

from gpuload.clips.clip import video_of
from gpuload.clips.errors import ClipError, as_clip_error, without_traceback
from gpuload.decode.base import Backend
from gpuload.fetch.requests import plan_requests
from gpuload.fetch.types import Request, RowPart
from gpuload.index.types import VideoFile, VideoIndex
from gpuload.loader.video.indexing import IndexedClips
from gpuload.plan.choosing import Pick
from gpuload.plan.rows import Row


def plan_batch(
    clips: IndexedClips, picks: list[Pick], epoch: int
) -> tuple[list[Row | ClipError], list[tuple[Backend, Request]]]:
    """Return each pick's row or error, and the rows' requests with the backend that each is for."""
    planned: list[Row | ClipError] = []
    indexes: dict[VideoFile, VideoIndex] = {}
    for pick in picks:
        if pick.clip_number in clips.errors:
            planned.append(clips.errors[pick.clip_number])
            continue
        clip = clips.settings.clips[pick.clip_number]
        file = clips.files[video_of(clip)]
        try:
            with as_clip_error(clip, storage_too=True):
                indexes[file] = indexes.get(file) or clips.store.index_of(file)
                planned.append(clips.settings.planner.row(pick, clip, indexes[file], epoch))
        except ClipError as error:
            planned.append(without_traceback(error))

    by_file: dict[VideoFile, list[RowPart]] = {}
    for number, row in enumerate(row for row in planned if isinstance(row, Row)):
        file = clips.files[video_of(row.clip)]
        crop = row.crop.as_stored(file.stream.orientation)
        by_file.setdefault(file, []).append(RowPart(number, 0, row.frames, crop))

    requests = []
    for file, rows in by_file.items():
        backend = clips.router.routes[file].backends[0]
        rules = backend.cut_rules(file.stream, rows[0].crop.pixels)
        requests += [(backend, own) for own in plan_requests(rows, file, indexes[file], rules)]
    # The longest clips go first, so that the threads finish a batch together. A clip's own
    # requests stay in order, so that the disk need not seek between them.
    return planned, sorted(requests, key=lambda pair: -pair[1].whole_pixels)
