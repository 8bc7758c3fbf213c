"""One clip for each sample of some WebDataset shards."""

import random
import warnings
from pathlib import Path
from typing import Any

from gpuload._common import checks
from gpuload._common.messages import Message
from gpuload._common.progress import progress
from gpuload._common.wording import counted, examples
from gpuload._common.workers import Workers
from gpuload.clips.clip import Clip
from gpuload.clips.readers.annotations import Annotation, Contents
from gpuload.clips.readers.labelling import make_labels
from gpuload.clips.readers.places import Locator
from gpuload.clips.shards import Sample, Shards, read_samples, shards_named
from gpuload.clips.suffixes import MEDIA_SUFFIXES, VIDEO_SUFFIXES
from gpuload.labels.classes import Classes, GivenClasses, checked
from gpuload.sources.archives.texts import LONGEST_TEXT_BYTES
from gpuload.sources.locations import Location

_LOCAL_THREADS, _REMOTE_THREADS = 2, 16
"""Each that lists a remote shard holds up to 16 MiB of it."""
_UNREADABLE = f"not UTF-8, not valid JSON or over {LONGEST_TEXT_BYTES >> 20} MiB"


def read_webdataset(
    shards: Shards, label: str | None, video: str | None, classes: GivenClasses | None
) -> tuple[list[Clip], Classes]:
    """Return the clips and their classes. The options are those of ``ClipSet.from_webdataset``."""
    given = checked(classes)
    for option, field in (("label", label), ("video", video)):
        is_valid = field is None or (isinstance(field, str) and bool(field))
        checks.require(is_valid, option, field, "the name of a field, or None")
    places = shards_named(shards)
    every = _read_all(places)
    videos = [_video_of(sample, video) for sample in every]
    samples = [(sample, name) for sample, name in zip(every, videos, strict=True) if name]
    if not samples:
        raise ValueError(_why_no_clips(places[0], every, video))
    annotations = [_annotation(sample, name, label) for sample, name in samples]
    with Locator(places[0].parent) as locator:
        labels, found, notes = make_labels(Contents(annotations), annotations, given, locator)
    clips = [
        Clip(sample.shard / name, label=own_label, meta=annotation.meta)
        for (sample, name), annotation, own_label in zip(samples, annotations, labels, strict=True)
    ]

    if idle := [_name_of(sample) for sample, name in zip(every, videos, strict=True) if not name]:
        notes.append(f"left out {counted(len(idle), 'sample')} with no video: {examples(idle)}.")
    if lost := [f"{s.shard.name}/{name}" for s, _ in samples for name in s.unreadable()]:
        count = counted(len(lost), "field")
        notes.append(f"left {count} out of meta, as {_UNREADABLE}: {examples(lost)}.")
    for note in notes:
        warnings.warn(Message("{path}: {note}", path=places[0].parent, note=note), stacklevel=3)
    return clips, found


def _read_all(places: list[Location]) -> list[Sample]:
    """Each process takes the shards in an order of its own, to find much that others have kept."""
    order = list(dict.fromkeys(places))
    random.Random().shuffle(order)
    is_local = all(isinstance(place, Path) for place in places)
    with Workers(_LOCAL_THREADS if is_local else _REMOTE_THREADS) as workers:
        waits = workers.run_ahead(read_samples, order)
        shown = progress(waits, "Listing", "shard", total=len(order), delay_s=2)
        samples = dict(zip(order, (wait() for wait in shown), strict=True))
    return [sample for place in places for sample in samples[place]]


def _video_of(sample: Sample, chosen: str | None) -> str | None:
    if chosen:
        return sample.members.get(chosen.lower())
    fields = [field for field in sample.members if f".{field}".endswith(VIDEO_SUFFIXES)]
    if len(fields) > 1:
        template = "{shard}: the sample {key!r} has the videos {fields}. Choose one with {video=}."
        raise ValueError(
            Message(template, shard=sample.shard, key=sample.key, fields=", ".join(fields))
        )
    return sample.members[fields[0]] if fields else None


def _annotation(sample: Sample, video: str, label: str | None) -> Annotation:
    meta = {field: own for field, own in sample.values.items() if field != (label or "").lower()}
    cell = None if label is None else _label_of(sample, label)
    return Annotation(_name_of(sample), video, label=cell, meta=meta or None)


def _label_of(sample: Sample, label: str) -> Any:
    """``label`` is a field, or as in ``json.action.id``, a field and the keys to follow in it."""
    names = label.split(".")
    for count in range(len(names), 0, -1):
        if (field := ".".join(names[:count]).lower()) not in sample.members:
            continue
        if field not in sample.values:
            raise ValueError(f"{sample.shard / sample.members[field]} is {_UNREADABLE}.")
        value = sample.values[field]
        for key in names[count:]:
            value = value.get(key) if isinstance(value, dict) else None
        value = value.strip() if isinstance(value, str) else value
        if value not in (None, ""):
            return value
    template = "{shard}: the sample {key!r} has nothing for {label=}. It has {others}."
    others = examples(_possible_labels(sample), 12) or "no small fields"
    raise ValueError(
        Message(template, shard=sample.shard, key=sample.key, label=label, others=others)
    )


def _possible_labels(sample: Sample) -> list[str]:
    return [
        name
        for field, value in sample.values.items()
        for name in ([f"{field}.{key}" for key in value] if isinstance(value, dict) else [field])
    ]


def _why_no_clips(first: Location, samples: list[Sample], video: str | None) -> str:
    fields = dict.fromkeys(field for sample in samples for field in sample.members)
    if not fields:
        return f"{first} holds no samples. Their members are named as in 0001.mp4 and 0001.cls."
    has_media = any(f".{field}".endswith(MEDIA_SUFFIXES) for field in fields)
    wanted = Message("{video=}", video=video) if video else "a video"
    hint = Message(" Choose one with {video=}.") if has_media else ""
    template = "{first}: no sample has {wanted}. The fields are {fields}.{hint}"
    return Message(template, first=first, wanted=wanted, fields=examples(fields, 12), hint=hint)


def _name_of(sample: Sample) -> str:
    return f"{sample.shard.name}/{sample.key}"
