"""Class names that are probably not meant as classes of their own."""

import re
import unicodedata
from collections.abc import Collection, Iterator

from gpuload._common.messages import Message

_NO_VALUE = ("nan", "na", "n/a", "#n/a", "<na>", "null")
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
        if len(parts) > 1 and (is_bracketed or any(part in names for part in parts)):
            yield Message(_SEVERAL, name=name)
