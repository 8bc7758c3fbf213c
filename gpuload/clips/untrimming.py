"""From the clips of a video to the whole of it, with those clips as its segments."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from gpuload._common import checks
from gpuload.clips.clip import Clip, meta_of
from gpuload.clips.segments import Backgrounds, Segment, Segments
from gpuload.clips.splitting import video_identities
from gpuload.labels.classes import Classes, ordered
from gpuload.labels.heads import Head, by_head, describe_heads
from gpuload.labels.values import NO_LABEL, class_ids, holds_floats

Background = float | Mapping[str, float]


def untrim(
    clips: Sequence[Clip], classes: Classes, background: Background
) -> tuple[list[Clip], Classes]:
    """Return one clip for each video, and the classes, of which the background may now be one."""
    by_video: defaultdict[object, list[Clip]] = defaultdict(list)
    for clip, video in zip(clips, video_identities(clips), strict=True):
        by_video[video, clip.frame_rate].append(clip)
    videos = list(by_video.values())
    spans = [_segments_of(own) for own in videos]
    labels = [segment.label for own in spans for segment in own]
    backgrounds = _backgrounds(background, labels) if labels else {}
    carried = [Segments(own, backgrounds) if own else None for own in spans]
    wholes = [
        Clip(own[0].path, meta=meta, frame_rate=own[0].frame_rate, segments=segments)
        for own, segments, meta in zip(videos, carried, _metas(videos), strict=True)
    ]
    heads = by_head(classes)
    for head, number in backgrounds.items():
        if isinstance(number, int) and number >= 0 and heads.get(head):
            heads[head] = {number: "background"} | heads[head]
    return wholes, ordered(heads)


def _backgrounds(given: Background, labels: Sequence[Any]) -> Backgrounds:
    """Return the background of each head of these labels."""
    firsts = by_head(labels[0])
    named = by_head(given) if isinstance(given, Mapping) else dict.fromkeys(firsts, given)
    expected = f"a number, or a mapping of heads to numbers ({describe_heads(firsts)} here)"
    checks.require(named.keys() <= firsts.keys(), "background", given, expected)
    backgrounds = {
        h: None if is_multi_hot(h, labels) else background_like(value, named.get(h, NO_LABEL))
        for h, value in firsts.items()
    }
    # One number may stand for all the heads, so it need not be of use to each.
    idle = [head for head, number in named.items() if backgrounds[head] is None]
    is_checked = isinstance(given, Mapping) or len(idle) == len(firsts)
    valid = not is_checked or all(named[head] in (NO_LABEL, 0) for head in idle)
    checks.require(valid, "background", given, "left out for multi-hot labels, where it is all 0")
    return backgrounds


def is_multi_hot(head: Head, labels: Sequence[Any]) -> bool:
    values = (label if head is None else label[head] for label in labels)
    return all(isinstance(own, list | tuple) and class_ids(own) is not None for own in values)


def background_like(value: Any, given: Any) -> float:
    """Return a background in the kind of number that one head of a label has."""
    given = checks.from_array(given)
    if holds_floats(value):
        checks.require(isinstance(given, Real), "background", given, "a number")
        return float(given)
    valid = checks.is_integer(given) and -(2**63) <= given < 2**63
    checks.require(valid, "background", given, "an integer, as the labels are")
    return int(given)


def _segments_of(clips: Sequence[Clip]) -> list[Segment]:
    """Clips that are untrimmed already, or are windows of one, give the segments that they have."""
    if carried := dict.fromkeys(clip.segments for clip in clips if clip.segments):
        return [segment for own in carried for segment in own]
    return [Segment(c.start_s, c.end_s, c.label) for c in clips if c.label is not None]


def _metas(videos: Sequence[Sequence[Clip]]) -> list[dict[str, Any] | None]:
    """Keep the texts and numbers that belong to videos: those that vary within none."""
    firsts, varying = [], set()
    for clips in videos:
        first, *others = (m if isinstance(m, Mapping) else {} for m in map(meta_of, clips))
        firsts.append(first)
        for key, value in first.items():
            if key not in varying and not _is_in_all(others, key, value):
                varying.add(key)
    return [{k: v for k, v in first.items() if k not in varying} or None for first in firsts]


def _is_in_all(metas: Sequence[Mapping[str, Any]], key: str, value: Any) -> bool:
    if not isinstance(value, str | int | float):
        return False
    return all(type(own := meta.get(key)) is type(value) and own == value for meta in metas)
