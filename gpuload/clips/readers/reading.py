"""The steps from a file to clips: its format, annotations, subset, labels and videos."""

import errno
import os
import warnings
from collections import Counter
from dataclasses import replace
from typing import Any, get_args

from gpuload._common import checks
from gpuload._common.collector import collector_paused
from gpuload._common.errors import StorageError
from gpuload._common.messages import Message, reworded
from gpuload._common.quoting import brief, without_secrets
from gpuload._common.wording import counted, examples
from gpuload.clips.arguments import place_to_read
from gpuload.clips.clip import Clip, checked_frame_rate, quick_clip, require_one_kind
from gpuload.clips.readers import formats, roles
from gpuload.clips.readers.annotations import Annotation, Missing
from gpuload.clips.readers.document import Document
from gpuload.clips.readers.doubts import doubts_of_paths
from gpuload.clips.readers.labelling import make_labels
from gpuload.clips.readers.pictures import PictureFinder
from gpuload.clips.readers.places import Locator, describe_place
from gpuload.clips.readers.remote_videos import has_sure_listing
from gpuload.clips.readers.videos import VideoFinder
from gpuload.labels.classes import Classes, GivenClasses, checked, plain_name
from gpuload.sources.folders import exists, is_folder
from gpuload.sources.locations import AnyLocation, Location, Url

_SAME_SUBSET = {"training": "train", "validation": "val", "valid": "val", "testing": "test"}


@collector_paused()
def read_file(
    path: AnyLocation,
    root: AnyLocation | None,
    format: str | None,
    subset: str | None = None,
    columns: roles.GivenColumns | None = None,
    classes: GivenClasses | None = None,
    missing: Missing = "raise",
    encoding: str | None = None,
    *,
    allow_urls: bool = False,
    frame_rate: float | None = None,
) -> tuple[list[Clip], Classes]:
    """Return the clips and their classes. The options are those of ``ClipSet.from_file``."""
    given = checked(classes)
    checks.one_of("missing", missing, get_args(Missing))
    checks.require(isinstance(allow_urls, bool), "allow_urls", allow_urls, "True or False")
    path = place_to_read("The annotation file's path", path)
    root = None if root is None else _checked_root(place_to_read("root", root), missing)
    document = Document(path, encoding, root, roles.checked(columns), given, allow_urls=allow_urls)
    document.frame_rate = None if frame_rate is None else checked_frame_rate(frame_rate)
    path, contents = formats.read(document, format)
    root, rule = contents.root or root or path.parent, document.url_rule
    del document  # Its text may be as large as the clips.
    with Locator(path) as locator:
        chosen = _of_subset(contents.annotations, subset, locator)
        faults = [f"{describe_place(each.place)}: {each.fault}" for each in chosen if each.fault]
        chosen = [each for each in chosen if not each.fault]
        if not chosen and not contents.verbatim:
            raise ValueError(f"holds no clips. {examples(faults, between='; ')}".strip())
        labels, classes, notes = make_labels(contents, chosen, given, locator)
        videos = dict.fromkeys([a.video for a in chosen if not (frame_rate or a.frame_rate)])
        finder = VideoFinder(
            root, videos, rule, missing, search=contents.search, verbatim=contents.verbatim
        )
        of_pictures = dict.fromkeys([a.video for a in chosen if frame_rate or a.frame_rate])
        pictures = PictureFinder(root, of_pictures, contents, finder)
        clips = _clips(chosen, labels, finder, pictures, frame_rate, locator)
        if contents.verbatim:
            require_one_kind(clips)

    if faults:
        left_out = f"{counted(len(faults), 'annotation')} that can give no clip"
        notes.append(f"left out {left_out} ({examples(faults, between='; ')}).")
    if finder.doubles:
        notes.append(
            f"found {counted(len(finder.doubles), 'video')} more than once, and took "
            f"{examples(finder.doubles, 1)}. Give a root that holds only those that you want."
        )
    if (
        finder.absent
        and not contents.verbatim
        and all(c.label is None and c.path in finder.absent for c in clips)
    ):
        notes += doubts_of_paths(videos)
    if missing == "skip" and finder.remote.unchecked:
        template = (
            "could not look for {videos}, for which no listing is to be had. They are kept. "
            "A loader leaves out those that are absent, with {on_error='skip'}."
        )
        notes.append(Message(template, videos=counted(finder.remote.unchecked, "video")))
    if finder.absent and missing != "keep":
        kept = [clip for clip in clips if clip.path not in finder.absent]
        names = [f"{video}".removeprefix(os.path.join(f"{root}", "")) for video in finder.absent]
        summary = (
            f"{len(names):,} of {counted(len({clip.path for clip in clips}), 'video')}, with "
            f"{counted(len(clips) - len(kept), 'clip')}, cannot be found under {root}: "
            f"{examples(names, 5)}."
        )
        if missing == "raise" or not kept:
            skip = Message(", or pass {missing='skip'} to leave them out") if kept else ""
            template = "{path}: {summary} Check {root=}{skip}."
            raise FileNotFoundError(Message(template, path=path, summary=summary, skip=skip))
        notes.append(f"{summary} They are left out.")
        clips = kept
    for note in notes:
        warnings.warn(
            Message("{path}: {note}", path=path, note=reworded(note, without_secrets)), stacklevel=4
        )
    return clips, classes


def _checked_root(root: Location, missing: Missing) -> Location:
    if isinstance(root, Url) and (missing == "keep" or not has_sure_listing(root)):
        return root
    try:
        if not is_folder(root) and (missing != "keep" or exists(root)):
            error = NotADirectoryError if exists(root) else FileNotFoundError
            raise error(f"The root {root} is not a folder. Give the folder that holds the videos.")
    except StorageError as failure:  # A bucket's videos may still be open to us.
        if failure.errno != errno.EACCES:
            raise
    return root


def _clips(
    annotations: list[Annotation],
    labels: list[Any],
    finder: VideoFinder,
    pictures: PictureFinder,
    frame_rate: float | None,
    locator: Locator,
) -> list[Clip]:
    clips = []
    firsts: dict[str, Clip] = {}
    for annotation, label in zip(annotations, labels, strict=True):
        locator.place, video, start_s, end_s = annotation[:4]
        if end_s is not None and end_s <= start_s:
            raise ValueError(
                f"the end, {end_s:.10g} s, is not after the start, {start_s:.10g} s. "
                "Correct or remove the row."
            )
        rate = annotation.frame_rate or frame_rate
        if (other := firsts.get(video)) and other.frame_rate == rate:
            clip = quick_clip(other.path, start_s, end_s, label, annotation.meta, rate)
        else:
            absent = len(finder.absent)
            place = (pictures if rate else finder).find(video)
            if rate or len(finder.absent) > absent or isinstance(place, Url):
                clip = Clip(place, start_s, end_s, label, annotation.meta, frame_rate=rate)
            else:  # A path that a listing gave is a good one.
                clip = quick_clip(place, start_s, end_s, label, annotation.meta, rate)
            firsts[video] = clip
        clips.append(replace(clip, segments=annotation.segments) if annotation.segments else clip)
    locator.place = None
    return clips


def _of_subset(every: list[Annotation], subset: str | None, locator: Locator) -> list[Annotation]:
    sizes = Counter([each.subset for each in every])
    keys = {name: _subset_key(name) for name in sizes if name is not None}
    if keys and None in sizes:
        locator.place = next(each.place for each in every if each.subset is None)
        raise ValueError("is in no subset, but other rows are. Give it one.")
    names = examples([f"{brief(name)} ({sizes[name]:,})" for name in sorted(keys)], 12)
    if subset is None:
        if len(set(keys.values())) > 1:
            template = "mixes subsets. Choose one with {subset=}: {names}."
            raise ValueError(Message(template, names=names))
        return every
    wanted = {name for name, key in keys.items() if key == _subset_key(str(subset))}
    if not wanted:
        way_out = f"It has {names}." if keys else Message("It has none, so leave out {subset=}.")
        raise ValueError(Message.joined(" ", [f"has no subset {brief(subset)}.", way_out]))
    return [each for each in every if each.subset in wanted]


def _subset_key(name: str) -> str:
    key = plain_name(name).lower()
    return _SAME_SUBSET.get(key, key)
