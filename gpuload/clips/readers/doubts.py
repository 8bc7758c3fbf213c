"""Class names and paths that are probably not meant as they are read."""

import re
import unicodedata
from collections.abc import Collection, Iterator

from gpuload._common.messages import Message
from gpuload.clips.suffixes import MEDIA_SUFFIXES

_NO_VALUE = ("nan", "na", "n/a", "#n/a", "<na>", "null")
_ID_AND_MORE = re.compile(r"\d+[,;|](?!\d{3}\b)")
_ALIKE = (
    "{other!r} and {name!r} look alike, and are read as two classes. "
    "Spell them the same, or list both in {classes=}."
)
_MISSING = (
    "{name!r} looks like a missing label, and is read as a class. "
    "Remove its rows, or list it in {classes=}."
)
_SEVERAL = (
    "{name!r} looks like several labels, and is read as one class. "
    "Write a list as in ['hop', 'run'] or [1, 2], or list the name in {classes=}."
)
_ENDS_IN_A_LABEL = re.compile(
    rf"(?:(?:{'|'.join(map(re.escape, MEDIA_SUFFIXES))})[\s,;|:][^.]+|[\s,;|]\d+)$", re.IGNORECASE
)
_LABEL_IN_PATH = (
    "has no labels, and its paths, such as {path!r}, are not found and seem to end in a label. "
    "Put a space before each label, and quotes around the path alone."
)


def doubts(names: Collection[str]) -> Iterator[str]:
    """Yield what to warn of, for names that are about to be numbered."""
    looks: dict[str, str] = {}
    for name in names:
        look = re.sub(r"[\s._-]", "", unicodedata.normalize("NFKC", name).casefold())
        if looks.setdefault(look, name) != name:
            yield Message(_ALIKE, other=looks[look], name=name)
        if name.lower() in _NO_VALUE:
            yield Message(_MISSING, name=name)
        parts = [part.strip(" '\"()[]{}") for part in re.split(r"[,;|]", name)]
        is_bracketed = name[0] + name[-1] in ("()", "[]", "{}")
        has_a_label = any(part in names for part in parts) or _ID_AND_MORE.match(name)
        if len(parts) > 1 and (is_bracketed or has_a_label):
            yield Message(_SEVERAL, name=name)


def doubts_of_paths(absent: Collection[str]) -> Iterator[str]:
    """Yield what to warn of, for a file that has no labels and none of whose videos is found."""
    if absent and all(map(_ENDS_IN_A_LABEL.search, absent)):
        yield Message(_LABEL_IN_PATH, path=next(iter(absent)))
