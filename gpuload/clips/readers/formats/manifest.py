"""What ``ClipSet.save`` wrote. ``clips/manifest.py`` describes the format."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from gpuload._common.checks import is_integer, require
from gpuload.clips.clip import checked_frame_rate, is_time
from gpuload.clips.limits import MAX_DEPTH
from gpuload.clips.manifest import AFTER_CLIPS, BEFORE_CLIPS, FORMAT, FORMAT_VERSION
from gpuload.clips.packed_meta import packed
from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.json_text import parse_items
from gpuload.clips.readers.places import Locator
from gpuload.clips.saved_segments import segments_in
from gpuload.clips.segments import Segments
from gpuload.labels.classes import Classes, checked
from gpuload.sources.folders import plain_folder
from gpuload.sources.locations import Location, Url, is_url

_LINES_A_BLOCK = 1024
_OTHER_LAYOUT = object()


def fits(document: Document) -> bool:
    return (_head_line(document) or document.json_object).get("format") == FORMAT


def read(document: Document) -> Contents:
    head = _head_line(document)
    saved = head or document.json_object
    with Locator(document.path):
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
    annotations = _annotations(document, _entries_by_line(document)) if head else None
    if annotations is None:  # It is laid out in another way, or the parser will say what is wrong.
        if "clips" not in document.json_object:
            raise document.error("is damaged: something follows its end.")
        annotations = _annotations(document, document.json_object["clips"]) or []
    if document.frame_rate and any(own.frame_rate != document.frame_rate for own in annotations):
        raise document.error("a manifest has its own rates. Leave out {frame_rate=}.")
    return Contents(annotations, classes, verbatim=True, root=root)


def _head_line(document: Document) -> dict[str, Any]:
    """Return all but the clips, if they follow on lines of their own, as ``save`` writes them."""
    line = document.stored.start.partition("\n")[0]
    found = parse_items(line + "]}", MAX_DEPTH) if line.endswith(BEFORE_CLIPS) else None
    return found[0] if found and len(found) == 1 and isinstance(found[0], dict) else {}


def _entries_by_line(document: Document) -> Iterator[Any]:
    """Parse a few lines at a time, as the whole would take several times the clips' memory."""
    lines = islice(document.stored.lines(), 1, None)
    while block := list(islice(lines, _LINES_A_BLOCK)):
        is_last = block[-1] == AFTER_CLIPS
        entries = parse_items(
            "".join(block[:-1] if is_last else block).rstrip(",\n"), MAX_DEPTH - 2
        )
        if entries is None:
            break
        yield from entries
        if is_last:
            if any(map(str.strip, lines)):
                break
            return
    yield _OTHER_LAYOUT


def _annotations(document: Document, entries: Iterable[Any]) -> list[Annotation] | None:
    annotations: list[Annotation] = []
    shared: dict[Any, Any] = {}
    carried: list[Segments | None] = []
    with Locator(document.path) as locator:
        for position, entry in enumerate(entries):
            if entry is _OTHER_LAYOUT:
                return None
            locator.place = place = f"clip {position}"
            annotation = _annotation(place, entry, shared)
            carried.append(segments := segments_in(entry, carried))
            annotations.append(annotation._replace(segments=segments) if segments else annotation)
    return annotations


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


def _annotation(place: str, entry: Any, shared: dict[Any, Any]) -> Annotation:
    """``shared`` gathers the paths, and the names in the metas, so that each is kept once."""
    require(isinstance(entry, dict), "a clip", entry, "an object")
    path, start_s, end_s = entry.get("path"), entry.get("start_s", 0.0), entry.get("end_s")
    label, tuples, meta = entry.get("label"), entry.get("tuples"), entry.get("meta")
    require(isinstance(path, str), "path", path, "text")
    require(is_time(start_s), "start_s", start_s, "a number")
    require(end_s is None or is_time(end_s), "end_s", end_s, "a number")
    require(meta is None or isinstance(meta, dict), "meta", meta, "an object")
    if (rate := entry.get("frame_rate")) is not None:
        rate = checked_frame_rate(rate)
    if isinstance(label, dict) and isinstance(tuples, list):
        label = {h: tuple(v) if h in tuples and type(v) is list else v for h, v in label.items()}
    elif tuples and isinstance(label, list):
        label = tuple(label)
    meta = meta and packed(meta, shared)
    path = shared.setdefault(path, path)
    return Annotation(place, path, start_s, end_s, label, meta, frame_rate=rate)
