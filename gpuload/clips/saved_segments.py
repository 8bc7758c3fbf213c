"""An untrimmed clip's segments, as fields of its entry in a manifest."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpuload._common.checks import is_integer, require
from gpuload.clips.clip import Clip
from gpuload.clips.segments import Segment, Segments
from gpuload.clips.untrimming import background_like, is_multi_hot
from gpuload.labels.heads import by_head, from_heads
from gpuload.labels.values import kind_of


def fields_of(clip: Clip, position: int, written: dict[Segments, int]) -> dict[str, Any]:
    """``written`` gathers which clip had them first, so that windows need not repeat them."""
    if clip.segments is None:
        return {}
    if (first := written.setdefault(clip.segments, position)) != position:
        return {"segments": first}
    return {"background": from_heads(clip.segments.backgrounds), "segments": list(clip.segments)}


def segments_in(entry: Mapping[str, Any], earlier: Sequence[Segments | None]) -> Segments | None:
    """``earlier`` has those of the clips before this one."""
    if (rows := entry.get("segments")) is None:
        return None
    if is_integer(rows) and 0 <= rows < len(earlier) and earlier[rows]:
        return earlier[int(rows)]
    valid = isinstance(rows, list) and all(isinstance(row, list) and len(row) == 3 for row in rows)
    expected = "a list of [start_s, end_s, label], or the number of an earlier clip that has one"
    require(valid and bool(rows), "its segments", rows, expected)
    spans = [Clip(entry["path"], *row) for row in rows]
    labels = [span.label for span in spans]
    valid = labels[0] is not None and len(set(map(kind_of, labels))) == 1
    require(valid, "its segments' labels", labels, "all of one kind and shape")

    saved, firsts = entry.get("background"), by_head(labels[0])
    named = by_head(saved) or {None: None}
    require(named.keys() == firsts.keys(), "its background", saved, "a value for each head")
    backgrounds = {
        h: None if own is None and is_multi_hot(h, labels) else background_like(firsts[h], own)
        for h, own in named.items()
    }
    return Segments((Segment(s.start_s, s.end_s, s.label) for s in spans), backgrounds)
