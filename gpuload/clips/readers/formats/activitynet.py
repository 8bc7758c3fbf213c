"""ActivityNet, as published or as mmaction2 rewrites it, with no wrapper and ``v_`` in its keys."""

from typing import Any

from gpuload._common.quoting import brief
from gpuload.clips.readers.annotations import Annotation, Contents, span_fault
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.places import Locator
from gpuload.clips.readers.values import to_number, to_seconds


def fits(document: Document) -> bool:
    videos = document.json_object.get("database", document.json_object)
    first = next(iter(videos.values()), None) if isinstance(videos, dict) else None
    return isinstance(first, dict) and "annotations" in first


def read(document: Document) -> Contents:
    wrapped = "database" in document.json_object
    videos = document.json_object.get("database", document.json_object)
    if not videos or not isinstance(videos, dict):
        raise document.error("must be a JSON object with a database of videos by id.")
    found = []
    with Locator(document.path) as locator:
        for key, entry in videos.items():
            locator.place = f"video {key}"
            name = f"v_{key}" if wrapped or not key.startswith("v_") else key
            found += _annotations(locator.place, f"{name}.mp4", entry)
    # The testing subset has no annotations at all, and gives whole videos with no labels.
    labelled = {each.subset for each in found if each.label is not None}
    found = [each if each.subset in labelled else each._replace(fault=None) for each in found]
    return Contents(found, search=True)


def _annotations(place: str, video: str, entry: Any) -> list[Annotation]:
    if not isinstance(entry, dict) or not isinstance(entry.get("annotations"), list):
        raise ValueError("must be an object with a list of annotations.")
    meta = {key: value for key, value in entry.items() if key != "annotations"}
    subset = str(entry["subset"]) if entry.get("subset") else None
    video_s = to_number(entry.get("duration", entry.get("duration_second"))) or None
    found = []
    for item in entry["annotations"]:
        match item:
            case {"segment": [start, end], "label": str() | int() as label}:
                start_s, end_s = to_seconds(start, "a start"), to_seconds(end, "an end")
            case _:
                raise ValueError(
                    f"an annotation needs a segment [start, end] and a label, got {brief(item)}."
                )
        if fault := span_fault(start_s, end_s, video_s):
            fault = f"{start} to {end} {fault}"
        found.append(Annotation(place, video, start_s, end_s, label, meta, subset, fault))
    return found or [Annotation(place, video, meta=meta, subset=subset, fault="has no annotations")]
