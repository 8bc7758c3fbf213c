"""What ``ClipSet.save`` wrote. ``clips/manifest.py`` describes the format."""

from pathlib import Path
from typing import Any

from gpuload._common.checks import is_integer, require
from gpuload.clips.clip import is_time
from gpuload.clips.manifest import FORMAT, FORMAT_VERSION
from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.places import Locator
from gpuload.labels.classes import Classes, checked
from gpuload.sources.folders import plain_folder
from gpuload.sources.locations import Location, Url, is_url


def fits(document: Document) -> bool:
    return document.json_object.get("format") == FORMAT


def read(document: Document) -> Contents:
    saved = document.json_object
    with Locator(document.path) as locator:
        version: Any = saved.get("format_version")
        if not fits(document) or not is_integer(version) or version < 1:
            raise ValueError("is not a manifest. Give a file that ClipSet.save() wrote.")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"has format version {version}, and this gpuload reads up to {FORMAT_VERSION}. "
                "Upgrade gpuload."
            )
        for key, kind in (("root", str), ("classes", dict), ("clips", list)):
            if not isinstance(saved.get(key), kind):
                raise ValueError(f"is damaged: its {key} is absent, or is not a {kind.__name__}.")
        classes = checked(_with_int_keys(saved["classes"]))
        root = _root(document, saved["root"])
        annotations = []
        for position, entry in enumerate(saved["clips"]):
            locator.place = f"clip {position}"
            annotations.append(_annotation(locator.place, entry))
    return Contents(annotations, classes, verbatim=True, root=root)


def _root(document: Document, saved: str) -> Location:
    """The user's root replaces the manifest's own, unless that is a URL which lies under it."""
    rule, home = document.url_rule, document.path.parent
    if document.root and not (is_url(saved) and rule.covers(Url(saved))):
        return document.root
    if url := rule.locate(saved, home):
        return url
    return Path(plain_folder(str(home / saved if isinstance(home, Path) else saved)))


def _with_int_keys(classes: dict[str, Any]) -> Classes:
    """Turn ids back into ints, as JSON's keys are all text. A head's name stays as it is."""
    plain: Classes = {}
    for key, value in classes.items():
        if isinstance(value, dict):
            plain[key] = _with_int_keys(value)
        else:
            plain[int(key) if key.isdecimal() else key] = value
    return plain


def _annotation(place: str, entry: Any) -> Annotation:
    require(isinstance(entry, dict), "a clip", entry, "an object")
    path, start_s, end_s = entry.get("path"), entry.get("start_s", 0.0), entry.get("end_s")
    label, tuples, meta = entry.get("label"), entry.get("tuples"), entry.get("meta")
    require(isinstance(path, str), "path", path, "text")
    require(is_time(start_s), "start_s", start_s, "a number")
    require(end_s is None or is_time(end_s), "end_s", end_s, "a number")
    require(isinstance(meta, dict | None), "meta", meta, "an object")
    if isinstance(label, dict) and isinstance(tuples, list):
        label = {h: tuple(v) if h in tuples and type(v) is list else v for h, v in label.items()}
    elif tuples and isinstance(label, list):
        label = tuple(label)
    return Annotation(place, path, start_s, end_s, label, meta)
