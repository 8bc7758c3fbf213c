"""Finding out which of a set's sources have a good proxy, and which need one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuload._common.messages import Message
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError, OnError, as_clip_error, without_traceback
from gpuload.index import storage
from gpuload.proxy.catalogue import Catalogue, Record, Stamp
from gpuload.proxy.transcode import Recipe
from gpuload.sources.folders import exists


@dataclass(slots=True)
class Survey:
    """Each mapping is by the source's absolute path."""

    ready: dict[str, Record] = field(default_factory=dict)
    needed: dict[str, Record] = field(default_factory=dict)
    """What the records will be, but for the proxies' sizes and, where they are new, names."""
    errors: dict[str, ClipError] = field(default_factory=dict)
    moved: list[Record] = field(default_factory=list)
    """Those of ``ready`` that the catalogue has under their sources' former paths."""
    other_settings: list[Record] = field(default_factory=list)
    """The present records of those of ``needed`` that were made with another recipe."""
    unreviewed: list[str] = field(default_factory=list)
    """Those of ``ready`` that an older index format gave, and whose sources are there to tell."""


def survey(
    sources: Mapping[str, Clip],
    catalogue: Catalogue,
    recipe: Recipe,
    on_error: OnError,
    earlier: Survey | None = None,
) -> Survey:
    """An ``earlier`` survey saves reading the sources' ends again.

    A source that is known to fail is needed again only if its failure would end the run.
    """
    found, taken = Survey(), set(sources)
    seen = earlier.ready | earlier.needed if earlier else {}
    settings = int(recipe.short_side), float(recipe.fps)
    for source, clip in sources.items():
        record = catalogue.by_source.get(source)
        if record and not exists(source):
            if (record.short_side, record.fps) == settings and catalogue.is_whole(record):
                found.ready[source] = record
            else:
                found.errors[source] = ClipError(clip, _why_absent_source_is_needed(record, recipe))
            continue
        failure = catalogue.failures.get(source)
        known = seen.get(source) or failure or record
        try:
            with as_clip_error(clip):
                stamp = Stamp.of(clip.path, known.stamp if known else None)
        except ClipError as error:
            found.errors[source] = without_traceback(error)
            continue
        former = None if record else catalogue.moved(source, stamp)
        # A copy whose original is in use, or could be again, gets a proxy of its own.
        if former and not (former.source in taken or exists(former.source)):
            record = former
            taken.add(former.source)
        name = record.proxy if record else ""
        wanted = Record(name, source, stamp, *settings, None, storage.FORMAT_VERSION)
        same_settings = record and (record.short_side, record.fps) == settings
        same_source = record and record.stamp.content == stamp.content
        if record and same_settings and same_source and catalogue.is_whole(record):
            found.ready[source] = record._replace(source=source, stamp=stamp)
            if record.index_format < storage.FORMAT_VERSION:
                found.unreviewed.append(source)
            if record.source != source:
                found.moved.append(found.ready[source])
        elif on_error == "skip" and failure and failure.holds_for(wanted):
            found.errors[source] = ClipError(clip, failure.reason)
        else:
            found.needed[source] = wanted
            if record and not same_settings and record.proxy_bytes is not None:
                found.other_settings.append(record)
    return found


def _why_absent_source_is_needed(record: Record, recipe: Recipe) -> str:
    if (record.short_side, record.fps) == (recipe.short_side, float(recipe.fps)):
        return f"no such file, and its proxy {record.proxy} is missing or cut short."
    template = "no such file, and its proxy was {made_with}. Give those, or bring the source back."
    return Message(template, made_with=record.made_with)
