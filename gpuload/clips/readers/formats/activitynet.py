"""ActivityNet, as published or as mmaction2 rewrites it, with no wrapper and ``v_`` in its keys."""

from typing import Any

from gpuload.clips.readers.document import Document
from gpuload.clips.readers.rows import Annotations, At, Row
from gpuload.clips.readers.values import number, seconds


def fits(document: Document) -> bool:
    videos = document.json_object.get("database", document.json_object)
    first = next(iter(videos.values()), None) if isinstance(videos, dict) else None
    return isinstance(first, dict) and "annotations" in first


def read(document: Document) -> Annotations:
    wrapped = "database" in document.json_object
    videos = document.json_object.get("database", document.json_object)
    if not videos or not isinstance(videos, dict):
        raise document.error("must be a JSON object with a database of videos by id.")
    rows = []
    with At(document.path) as at:
        for key, entry in videos.items():
            at.place = f"video {key}"
            name = f"v_{key}" if wrapped or not key.startswith("v_") else key
            rows += _rows(at.place, f"{name}.mp4", entry)
    # The testing subset has no annotations at all, and gives whole videos with no labels.
    labelled = {row.subset for row in rows if row.label is not None}
    rows = [row if row.subset in labelled else row._replace(fault=None) for row in rows]
    return Annotations(rows, search=True)


def _rows(place: str, video: str, entry: Any) -> list[Row]:
    if not isinstance(entry, dict) or not isinstance(entry.get("annotations"), list):
        raise ValueError("must be an object with a list of annotations.")
    meta = {key: value for key, value in entry.items() if key != "annotations"}
    subset = str(entry["subset"]) if entry.get("subset") else None
    duration_s = number(entry.get("duration", entry.get("duration_second")))
    rows = []
    for annotation in entry["annotations"]:
        match annotation:
            case {"segment": [start, end], "label": str() | int() as label}:
                start_s, end_s = seconds(start, "a start"), seconds(end, "an end")
            case _:
                raise ValueError(
                    f"an annotation needs a segment [start, end] and a label, got {annotation!r}."
                )
        fault = None
        if end_s <= start_s:
            fault = f"{start} to {end} does not end after its start"
        elif duration_s and start_s >= duration_s:
            fault = f"{start} to {end} starts past the end of the video"
        rows.append(Row(place, video, start_s, end_s, label, meta, subset, fault))
    return rows or [Row(place, video, meta=meta, subset=subset, fault="has no annotations")]
