"""Kinetics. The videos are already trimmed, and the times only form their names."""

from gpuload.clips.readers import roles
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.rows import Annotations, Place, Row
from gpuload.clips.readers.tables import Cells
from gpuload.clips.readers.values import name_of, seconds, whole

COLUMNS = ("youtube_id", "time_start", "time_end")


def fits(document: Document) -> bool:
    columns = document.table.columns
    if "youtube_id" not in columns or not {"time_start", "time_end"} & set(columns):
        return False
    if paths := roles.matching(columns, "path"):
        raise document.table.error(
            f"is like Kinetics, but has {paths[0]} too. Give format='kinetics' if the videos are "
            "already trimmed, or format='table' to cut them at the times."
        )
    return True


def read(document: Document) -> Annotations:
    document.table.require(*COLUMNS)
    return Annotations(document.table.map(_row), search=True)


def _row(place: Place, cells: Cells) -> Row:
    start, end = (whole(seconds(cells.get(name), name), name) for name in COLUMNS[1:])
    name = f"{name_of(cells.get('youtube_id'), 'youtube_id')}_{start:06}_{end:06}.mp4"
    label = cells.pop("label", None)
    video = f"{label}/{name}" if label else name
    return Row(place, video, label=label, meta=cells, subset=str(cells.get("split") or "") or None)
