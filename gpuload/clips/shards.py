"""Which shards a user has named, and the samples that each holds, as WebDataset groups them."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from braceexpand import braceexpand

from gpuload._common import checks
from gpuload.clips.readers.values import to_number
from gpuload.clips.suffixes import MEDIA_SUFFIXES
from gpuload.sources.archives.formats import is_archive_name
from gpuload.sources.archives.texts import read_texts
from gpuload.sources.folders import entries, is_folder, is_stray
from gpuload.sources.locations import AnyLocation, Location, Url, as_location, is_location

Shards = AnyLocation | Iterable[AnyLocation]

_RESERVED = re.compile(r"__[^/]*__($|/)")
_BINARY_SUFFIXES = (
    *MEDIA_SUFFIXES,
    *(".aac", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav", ".pbm", ".pgm", ".ppm", ".gz"),
    *(".npy", ".npz", ".pickle", ".pkl", ".pyd", ".pt", ".pth", ".safetensors", ".tb", ".ten"),
    *(".cbor", ".mp", ".msg"),
)
_INTEGER_TYPES = ("cls", "cls2", "id", "index", "inx")
_JSON_TYPES = ("json", "jsn")
_TEXT_TYPES = ("txt", "text", "transcript", *_INTEGER_TYPES, *_JSON_TYPES)


class Sample(NamedTuple):
    shard: Location
    key: str
    members: dict[str, str]
    """The name of each field's member."""
    values: dict[str, Any]
    """Of the fields that are small texts."""

    def unreadable(self) -> list[str]:
        """Return the members that should have had a value, to judge by their names."""
        lacking = (field for field in self.members if field not in self.values)
        return [self.members[field] for field in lacking if _type_of(field) in _TEXT_TYPES]


def shards_named(shards: Shards) -> list[Location]:
    """Expand the braces of each name. A folder stands for the tars that lie directly in it."""
    is_one = isinstance(shards, str | bytes | os.PathLike) or not isinstance(shards, Iterable)
    given: list[Any] = [shards] if is_one else list(shards)  # type: ignore[arg-type]
    for each in given:
        checks.require(is_location(each), "shards", each, "a path, a URL or a list of those")
        checks.path_length("shards", each)
    checks.require(bool(given), "shards", given, "one shard or more")
    places = [place for pattern in given for place in _expanded(as_location(pattern))]
    return [shard for place in places for shard in _shards_at(place)]


def read_samples(shard: Location) -> list[Sample]:
    """A sample's members share their path up to the first dot of the last name."""
    found = read_texts(shard, lambda name: not name.lower().endswith(_BINARY_SUFFIXES))
    if found is None:
        raise FileNotFoundError(f"There is no shard {shard}. Check the pattern, or download it.")
    if found.repeated:
        raise ValueError(
            f"{shard} holds {found.repeated} twice, so one sample would hide another. "
            "Write it again with a key of its own for each sample."
        )
    samples: dict[str, Sample] = {}
    for name in found.names:
        last_name = name.rpartition("/")[2]
        field = last_name.partition(".")[2]
        if not field or is_stray(last_name) or _RESERVED.match(name):
            continue
        key, field = name[: -len(field) - 1], field.lower()
        sample = samples.get(key) or samples.setdefault(key, Sample(shard, key, {}, {}))
        sample.members[field] = name
        if name in found.texts:
            try:
                sample.values[field] = _value(field, found.texts[name])
            except (ValueError, RecursionError):
                continue  # It is reported, with the others that are unreadable.
    return list(samples.values())


def _expanded(pattern: Location) -> list[Location]:
    try:
        texts = list(braceexpand(str(pattern), escape=False))
    except ValueError:
        raise ValueError(
            f"{pattern} has a brace that is not matched. Write it as in train-{{000..146}}.tar."
        ) from None
    if isinstance(pattern, Url):
        return [replace(pattern, text=text) for text in texts]
    return [as_location(os.path.expanduser(text)) for text in texts]


def _shards_at(place: Location) -> list[Location]:
    if is_archive_name(place):
        return [place]
    if not is_folder(place):
        raise FileNotFoundError(f"{place} is neither a folder nor named as a shard is, with .tar.")
    names = [entry.name for entry in entries(place) if is_archive_name(entry.name)]
    if not names:
        raise ValueError(f"{place} holds no shards. Give the folder that holds the .tar files.")
    return [place / name for name in names]


def _type_of(field: str) -> str:
    return field.rpartition(".")[2]


def _value(field: str, text: str) -> Any:
    if _type_of(field) in _JSON_TYPES:
        return json.loads(text)
    number = to_number(text.strip()) if _type_of(field) in _INTEGER_TYPES else None
    return number if isinstance(number, int) else text
