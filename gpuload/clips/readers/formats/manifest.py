"""What ``ClipSet.save`` wrote. ``clips/manifest.py`` describes the format."""

from pathlib import Path
from typing import Any

from gpuload._common.checks import is_integer, is_number, require
from gpuload.clips.manifest import FORMAT, FORMAT_VERSION
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.rows import Annotations, At, Row
from gpuload.labels.classes import Classes, checked
from gpuload.sources.folders import plain_folder


def fits(document: Document) -> bool:
    return document.json_object.get("format") == FORMAT


def read(document: Document) -> Annotations:
    saved = document.json_object
    with At(document.path) as at:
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
        root = document.root or Path(plain_folder(str(document.path.parent / saved["root"])))
        rows = []
        for position, entry in enumerate(saved["clips"]):
            at.place = f"clip {position}"
            rows.append(_row(at.place, entry))
    return Annotations(rows, classes, verbatim=True, root=root)


def _with_int_keys(classes: dict[str, Any]) -> Classes:
    """JSON's keys are all text."""
    return {
        key if isinstance(value, dict) or not key.isdecimal() else int(key): (
            _with_int_keys(value) if isinstance(value, dict) else value
        )
        for key, value in classes.items()
    }


def _row(place: str, entry: Any) -> Row:
    require(isinstance(entry, dict), "a clip", entry, "an object")
    path, start_s, end_s = entry.get("path"), entry.get("start_s", 0.0), entry.get("end_s")
    label, tuples, meta = entry.get("label"), entry.get("tuples"), entry.get("meta")
    require(isinstance(path, str), "path", path, "text")
    require(is_number(start_s), "start_s", start_s, "a number")
    require(end_s is None or is_number(end_s), "end_s", end_s, "a number")
    require(isinstance(meta, dict | None), "meta", meta, "an object")
    if isinstance(label, dict) and isinstance(tuples, list):
        label = {h: tuple(v) if h in tuples and type(v) is list else v for h, v in label.items()}
    elif tuples and isinstance(label, list):
        label = tuple(label)
    return Row(place, path, start_s, end_s, label, meta)
