"""Which columns of a table hold the path, the times, the label and the subset."""

import re
from collections.abc import Mapping, Sequence

from gpuload._common import checks
from gpuload.clips.readers.tables import Table, column_key

Roles = dict[str, list[str]]
"""The columns that have each role. Only the label may have several, which are then its heads."""

_TIME = "(clip|segment|time|timestamp|t)?({})(time|timestamp)?(in)?(s|secs?|seconds)?"
_NAMES = {  # Written without underscores. A column that matches an earlier pattern wins.
    "path": (
        "(video|clip|file|image|rel|relative|full)?path|(video|clip)?file(name|path)?",
        "(video|clip)(name)?|image",
        "(video|clip)id",
    ),
    "start": (_TIME.format("start|begin|onset"),),
    "end": (_TIME.format("end|stop"),),
    "duration": (),
    "label": ("labels?", "(class|label|category|action)(names?)?|classes|target|tags?"),
    "label_id": ("(label|class|category|action)(ids?|idx|index)",),
    "subset": ("subset|split",),
}
_OPTIONS = ("path", "start", "end", "duration", "label", "subset")
_LIKE_A_TIME = re.compile(
    r"(^|_)(start|begin|end|stop|finish|offset)(_|$|frame|time|ms)"
    r"|^(from|to|until|in|out|first|last)_?(frame|time|point|s|ms|secs?)$"
    r"|^(frame|time|tc)_?(from|to|in|out)$"
    r"|^(from|to|until|in|out|t\d|annotations|segments?|timestamps|span|interval|time_?range)$"
)
_LIKE_A_DURATION = re.compile(r"(^|_)(dur|duration|length)(_|$)")


def checked(columns: Mapping[str, str | Sequence[str] | None] | None) -> Roles:
    """The ``columns`` option, in which ``start_s`` may stand for ``start``."""
    expected = "a mapping such as {'path': 'file', 'label': 'kind'}"
    checks.require(isinstance(columns, Mapping | None), "columns", columns, expected)
    roles = {}
    for option, value in (columns or {}).items():
        role = str(option).removesuffix("_s")
        checks.one_of("A key of columns", role, _OPTIONS)
        names = value if isinstance(value, list | tuple) else [] if value is None else [value]
        valid = all(isinstance(n, str) for n in names) and (len(names) < 2 or role == "label")
        checks.require(valid, f"columns[{option!r}]", value, "the name of a column, or None")
        roles[role] = [column_key(str(name)) for name in names]
    return roles


def is_known(column: str) -> bool:
    return any(matching([column], role) for role in _NAMES)


def matching(columns: Sequence[str], role: str) -> list[str]:
    """The columns whose names best suit a role."""
    for pattern in _NAMES[role]:
        if found := [name for name in columns if re.fullmatch(pattern, name.replace("_", ""))]:
            return found
    return []


def assign(table: Table, chosen: Roles) -> Roles:
    """The user's choices, and for each other role the one column that its name points to."""
    taken = [name for names in chosen.values() for name in names]
    table.require(*taken)
    free = [name for name in table.columns if name not in taken]
    roles = {role: matching(free, role) for role in _NAMES} | chosen
    if "label" in chosen:
        roles["label_id"] = []
    if roles["duration"] and "end" not in chosen:
        roles["end"] = []
    for role, names in roles.items():
        if len(names) > 1 and role not in chosen:
            raise _ask(table, f"could have its {role} in {' or '.join(names)}", role, names[0])
    if not roles["path"]:
        raise _ask(table, "has no column of paths, such as path or file_name", "path", "...")
    # Left as meta, such a column would make whole videos of what are meant to be spans.
    free = [name for name in free if not any(name in names for names in roles.values())]
    if not (roles["end"] or roles["duration"]) and "end" not in chosen:
        for name in filter(_LIKE_A_TIME.search, free):
            raise table.error(
                f"has {name}, but no column known to be an end in seconds. Name the times with "
                "columns={'start': '...', 'end': '...'}, or give None for each that it lacks."
            )
        for name in filter(_LIKE_A_DURATION.search, free if roles["start"] else []):
            raise table.error(
                f"has {name}, which may be the clip's or the video's. Give "
                f"columns={{'duration': {name!r}}} if the clip's, or else {{'end': None}}."
            )
    elif not roles["start"] and "start" not in chosen and (roles["end"] or roles["duration"]):
        for name in filter(_LIKE_A_TIME.search, free):
            raise _ask(table, f"has {name}, but no start in seconds", "start", "...")
    return roles


def _ask(table: Table, cause: str, role: str, name: str) -> ValueError:
    return table.error(f"{cause}. Choose with columns={{{role.removesuffix('_id')!r}: {name!r}}}.")
