"""Finding the archive that a path leads into, and asking the storage as little as it can.

A local archive costs one ``stat`` for each question, as a plain file does. To ask about a remote
one for each member would be a request for each, and to ask about a real folder that is named like
an archive would be a second ``stat``. So those answers serve for a moment, but for each question
only once: whoever asks the same again wants to know whether something has changed. An answer that
is out of date cannot give wrong bytes, as every read checks the archive's version.
"""

import os
import time
from typing import Literal, NamedTuple

from gpuload._common.memory import Memory
from gpuload.sources.archives import archive as archives
from gpuload.sources.archives.formats import SUFFIX
from gpuload.sources.archives.inside import Inside
from gpuload.sources.locations import AnyLocation, Url
from gpuload.sources.versions import Fingerprint

Question = Literal["version", "kind", "entries", "bytes"]

_ANSWERS_SERVE_S = 10
_ANSWERS_KEPT = 4096


class _Answer(NamedTuple):
    is_archive: bool
    until: float
    asked: set[tuple[Question, str]]


_answers: Memory[_Answer] = Memory(_ANSWERS_KEPT, lambda _: 1)


def find(
    place: AnyLocation, question: Question, fingerprint: Fingerprint | None = None
) -> Inside | None:
    """Return where in an archive the path leads. For its ``entries``, that may be the top."""
    text = place.key if isinstance(place, Url) else os.fspath(place)
    if not SUFFIX.search(text):
        return None
    for found in reversed(list(SUFFIX.finditer(text))):  # One archive may lie in another.
        name = text[found.end() + 1 :]
        if not (name or question == "entries"):
            continue
        key = _ancestor(place, name) if isinstance(place, Url) else text[: found.end()]
        if fingerprint and (archive := archives.known.get(key)):
            inside = Inside(archive, name, place)
            if inside.has(fingerprint):  # Opening the archive will check that it is the same.
                return inside
        if archive := _archive_at(key, (question, name)):
            return Inside(archive, name, place)
    return None


def forget_answers() -> None:
    """Ask afresh about each archive, as a new pass over many files should."""
    _answers.clear()


def _ancestor(url: Url, name: str) -> Url:
    for _ in filter(None, name.split("/")):
        url = url.parent
    return url


def _archive_at(key: str | Url, asked: tuple[Question, str]) -> "archives.Archive | None":
    if isinstance(key, str) and archives.known.get(key):
        return archives.archive_at(key)
    with archives.turns.at(key):
        if (answer := _answers.get(key)) and _serves(answer, asked):
            if asked[0] != "bytes":
                answer.asked.add(asked)
            if not answer.is_archive:
                return None
            if (archive := archives.known.get(key)) and Inside(archive, asked[1], key).exists():
                return archive
        archive = archives.archive_at(key)
        _answers.put(key, _Answer(bool(archive), time.monotonic() + _ANSWERS_SERVE_S, {asked}))
        return archive


def _serves(answer: _Answer, asked: tuple[Question, str]) -> bool:
    question, name = asked
    is_new = question == "bytes" or (bool(name) and asked not in answer.asked)
    return is_new and time.monotonic() < answer.until
