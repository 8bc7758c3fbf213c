"""mmaction2's lists of extracted frames: a folder, perhaps an offset, a count, and class ids.

It takes the files ``start_index + offset + k``, for each ``k`` below the count. As ``start_index``
is the number of a folder's first file, the offset is a frame's place in its folder.
"""

from contextlib import suppress
from functools import partial
from pathlib import Path

from gpuload.clips.picture_folders import is_numbered_picture
from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.formats import path_label
from gpuload.clips.readers.lists import Line
from gpuload.clips.readers.places import Locator
from gpuload.clips.readers.values import to_whole
from gpuload.sources.folders import scan

_LINES_COMPARED = 16
_FLOW_PREFIXES = ("flow_", "x_", "y_")


def fits(document: Document) -> bool:
    """It is never guessed, but nor may its counts pass for labels."""
    if document.frame_rate is None or not path_label.fits(document):
        return False
    for line in document.lines:
        if len(line.fields) > 1 and all(map(str.isdecimal, line.fields)):
            raise Locator(document.path, line.number).error(
                "the numbers could be a count of frames and labels, or only labels. Give "
                "{format='rawframes'} for mmaction2's lists, or {format='path_label'}."
            )
    return False


def read(document: Document, *, has_offsets: bool | None = None) -> Contents:
    if document.json is not None:
        raise document.error("is JSON, not a list of folders and counts of frames.")
    if document.frame_rate is None:
        raise document.error("does not say how fast its frames go. Give {frame_rate=}.")
    has_offsets = _has_offsets(document) if has_offsets is None else has_offsets
    return Contents(document.map_lines(partial(_annotation, document.frame_rate, has_offsets)))


read_with_offsets = partial(read, has_offsets=True)
read_multilabel = partial(read, has_offsets=False)


def _annotation(frame_rate: float, has_offsets: bool, line: Line) -> Annotation:
    fields = line.fields if has_offsets else ["0", *line.fields]
    if len(fields) < 2:
        parts = "an offset, a count of frames" if has_offsets else "a count of frames"
        raise ValueError(f"a folder must be followed by {parts}, and then any class ids.")
    offset, count = to_whole(fields[0], "the offset"), to_whole(fields[1], "the count of frames")
    ids = [to_whole(field, "a class id") for field in fields[2:] if field != "-1"]
    span_s = offset / frame_rate, (offset + count) / frame_rate
    label = ids if len(ids) > 1 else ids[0] if ids else None
    return Annotation(
        line.number, line.path, *span_s, label, fault=None if count else "has no frames"
    )


def _has_offsets(document: Document) -> bool:
    """With three numbers or more on every line, only the folders can tell what the first one is."""
    lines = document.lines
    if not lines or any(len(line.fields) < 3 for line in lines):
        return False
    readings, is_compared = {False, True}, False
    for line in lines[:: max(len(lines) // _LINES_COMPARED, 1)]:
        if all(map(str.isdecimal, line.fields[:2])) and (pictures := _count(document, line)):
            first, second, is_compared = int(line.fields[0]), int(line.fields[1]), True
            if first not in (
                pictures - 1,
                pictures,
            ):  # mmaction2 leaves one out where there is flow.
                readings.discard(False)
            if not 0 < second <= pictures - first:
                readings.discard(True)
    if is_compared and len(readings) == 1:
        return readings.pop()
    raise Locator(document.path, lines[0].number).error(
        "the first number could be an offset or a count, and the folders under {@root} do not show "
        "which. Give {format='rawframes_offset'} for an offset, a count and labels, or "
        "{format='rawframes_multilabel'} for a count and several labels."
    )


def _count(document: Document, line: Line) -> int:
    """Return how many frames a line's folder holds, or 0 if it cannot be found."""
    root = document.root or document.path.parent
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        local = Path(root if isinstance(root, Path) else "", line.path)
        names = (entry.name for entry in scan(document.url_rule.locate(line.path, root) or local))
        return sum(is_numbered_picture(n) and not n.startswith(_FLOW_PREFIXES) for n in names)
    return 0
