"""EPIC-Kitchens 100 and 55. The frame columns assume the wrong rate, so timestamps are used."""

import re
from collections import Counter
from functools import cache

from gpuload._common.quoting import brief
from gpuload.clips.readers import roles
from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.places import Locator, Place
from gpuload.clips.readers.tables import Cells
from gpuload.clips.readers.values import to_seconds, to_video_name, to_whole
from gpuload.labels.classes import Names

_SPAN = ("video_id", "start_timestamp", "stop_timestamp")
_LABELS = {"verb": "verb_class", "noun": "noun_class"}
COLUMNS = (*_SPAN, *_LABELS.values(), "narration_id", "uid", "participant_id")
_VIDEO_ID = re.compile(r"(P\d+)_(\d{2,3})")
_FRAME_RATES = {2: 60.0, 3: 50.0}
_FIRST_PICTURE = "frame_0000000001.jpg"


def fits(document: Document) -> bool:
    columns = document.table.columns
    if len(set(COLUMNS) & set(columns)) < 4:
        return False
    others = [name for name in columns if name != "video_id"]
    if own := roles.matching(others, "path") + roles.matching(others, "label"):
        raise document.table.error(
            "is like EPIC-Kitchens, but has {name} too. Give {format='table'} to use that column, "
            "or {format='epic100'} to keep it as meta.",
            name=own[0],
        )
    return True


def read(document: Document) -> Contents:
    table = document.table
    labelled = any(name in table.columns for pair in _LABELS.items() for name in pair)
    table.require(*_SPAN, *(_LABELS.values() if labelled else ()))
    video, class_id = cache(_video), cache(_class_id)

    def annotation(place: Place, cells: Cells) -> Annotation:
        start_s = to_seconds(cells.pop("start_timestamp", None), "start_timestamp")
        end_s = to_seconds(cells.pop("stop_timestamp", None), "stop_timestamp")
        label = None
        if labelled:
            verb = class_id(str(cells.pop("verb_class", "")), "verb_class")
            label = {"verb": verb, "noun": class_id(str(cells.pop("noun_class", "")), "noun_class")}
        path = video(str(cells.get("video_id") or ""))
        return Annotation(place, path, start_s, end_s, label, cells)

    annotations = table.map(annotation)
    if not labelled:
        return Contents(annotations, search=True)
    names = {head: _class_file(document, head) for head in _LABELS}
    spare = {head: _commonest(annotations, head) for head in _LABELS if not names[head]}
    return Contents(annotations, names, spare, search=True)


def read_frames(document: Document) -> Contents:
    """Read the same clips, but in the JPEGs that the dataset's authors extracted."""
    if document.frame_rate is not None:
        raise document.error("EPIC's own frames have fixed rates. Leave out {frame_rate=}.")
    contents, frames = read(document), cache(_frames)
    with Locator(document.path) as locator:
        for number, own in enumerate(contents.annotations):
            locator.place = own.place
            video, frame_rate = frames(own.video)
            contents.annotations[number] = own._replace(video=video, frame_rate=frame_rate)
    contents.first_picture = _FIRST_PICTURE
    return contents


def _frames(video: str) -> tuple[str, float]:
    """The videos of EPIC-55 have two digits after the underscore, and the later ones three."""
    name = video.rpartition("/")[2].removesuffix(".MP4")
    if not (found := _VIDEO_ID.fullmatch(name)):
        raise ValueError(
            f"video_id must be like P01_01 or P01_101 to tell a rate, got {brief(name)}."
        )
    return f"{found[1]}/rgb_frames/{name}", _FRAME_RATES[len(found[2])]


def _video(video_id: str) -> str:
    name = to_video_name(video_id, "video_id")
    return f"{name.partition('_')[0]}/videos/{name}.MP4"


def _class_id(value: str, column: str) -> int | None:
    return to_whole(value, column) if value else None


def _class_file(document: Document, head: str) -> Names:
    """The two datasets number their classes differently, and only EPIC-55 has a ``uid``."""
    if "uid" in document.table.columns:
        name, id_column, name_column = f"EPIC_{head}_classes.csv", f"{head}_id", "class_key"
    else:
        name, id_column, name_column = f"EPIC_100_{head}_classes.csv", "id", "key"
    if not (file := document.class_file(name)):
        return {}
    file.table.require(id_column, name_column)
    pairs = file.table.map(lambda _, row: (to_whole(row[id_column], id_column), row[name_column]))
    return dict(pairs)


def _commonest(annotations: list[Annotation], head: str) -> Names:
    """Name each class by its commonest word. It gathers many, such as take, grab and pick-up."""
    pairs = Counter([(a.label[head], str(a.meta.get(head, ""))) for a in annotations if a.meta])
    return {number: word for (number, word), _ in reversed(pairs.most_common()) if word}
