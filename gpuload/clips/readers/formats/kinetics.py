"""Kinetics. The videos are already trimmed, and the times only form their names."""

from gpuload.clips.readers import roles
from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.places import Place
from gpuload.clips.readers.tables import Cells
from gpuload.clips.readers.values import to_seconds, to_video_name, to_whole

COLUMNS = ("youtube_id", "time_start", "time_end")


def fits(document: Document) -> bool:
    columns = document.table.columns
    if "youtube_id" not in columns or not {"time_start", "time_end"} & set(columns):
        return False
    if paths := roles.matching(columns, "path"):
        raise document.table.error(
            "is like Kinetics, but has {name} too. Give {format='kinetics'} if the videos are "
            "already trimmed, or {format='table'} to cut them at the times.",
            name=paths[0],
        )
    return True


def read(document: Document) -> Contents:
    document.table.require(*COLUMNS)
    return Contents(document.table.map(_annotation), search=True)


def _annotation(place: Place, cells: Cells) -> Annotation:
    start, end = (to_whole(to_seconds(cells.get(name), name), name) for name in COLUMNS[1:])
    name = f"{to_video_name(cells.get('youtube_id'), 'youtube_id')}_{start:06}_{end:06}.mp4"
    label = cells.pop("label", None)
    video = f"{label}/{name}" if label else name
    subset = str(cells.get("split") or "") or None
    return Annotation(place, video, label=label, meta=cells, subset=subset)
