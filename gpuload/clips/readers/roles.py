"""Which columns of a table hold the path, the times, the label and the subset."""

import re
from collections.abc import Mapping, Sequence

from gpuload._common import checks
from gpuload._common.quoting import brief
from gpuload.clips.readers.delimited import column_key
from gpuload.clips.readers.tables import Table

GivenColumns = Mapping[str, str | Sequence[str] | None]
Roles = dict[str, list[str]]
"""The columns that have each role. Only the label may have several, which are then its heads."""

_TIME = "(clip|segment|time|timestamp|t)?({})(time|timestamp)?(in)?(s|secs?|seconds)?"
_NAMES = {  # These match names without their underscores. An earlier pattern wins.
    "path": (
        "(video|clip|file|image|rel|relative|full)?path|(video|clip)?file(name|path)?",
        "(video|clip)(name)?|image",
        "(video|clip)id",
        "(video|clip)uid",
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


def checked(columns: GivenColumns | None) -> Roles:
    """Check the ``columns`` option, in which ``start_s`` may stand for ``start``."""
    expected = "a mapping such as {'path': 'file', 'label': 'kind'}"
    checks.require(isinstance(columns, Mapping | None), "columns", columns, expected)
    roles = {}
    for option, value in (columns or {}).items():
        role = str(option).removesuffix("_s")
        checks.one_of("A key of columns", role, _OPTIONS)
        names = value if isinstance(value, list | tuple) else [value]
        if value is None:
            names = []
        valid = all(isinstance(n, str) for n in names) and (len(names) < 2 or role == "label")
        checks.require(valid, f"columns[{brief(option)}]", value, "the name of a column, or None")
        roles[role] = [column_key(str(name)) for name in names]
    return roles


def is_known(column: str) -> bool:
    return any(matching([column], role) for role in _NAMES)


def matching(columns: Sequence[str], role: str) -> list[str]:
    """Return the columns whose names best suit a role."""
    for pattern in _NAMES[role]:
        if found := [name for name in columns if re.fullmatch(pattern, name.replace("_", ""))]:
            return found
    return []


def assign(table: Table, chosen: Roles) -> Roles:
    """Keep the user's choices, and give each other role the column whose name points to it."""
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
            raise ask_for(table, f"could have its {role} in {' or '.join(names)}", role, names[0])
    if not roles["path"]:
        raise ask_for(table, "has no column of paths, such as path or file_name", "path", "...")
    unused = [name for name in free if not any(name in names for names in roles.values())]
    _refuse_unused_times(table, unused, roles, chosen)
    return roles


def _refuse_unused_times(table: Table, unused: list[str], roles: Roles, chosen: Roles) -> None:
    """If a column of times were left as meta, whole videos would silently stand in for spans."""
    time = next(filter(_LIKE_A_TIME.search, unused), None)
    duration = next(filter(_LIKE_A_DURATION.search, unused), None)
    has_end = roles["end"] or roles["duration"]
    if time and not has_end and "end" not in chosen:
        raise table.error(
            "has {name}, but no column known to be an end in seconds. Name the times with "
            "{columns=}, or give None for each that it lacks.",
            name=time,
            columns={"start": "...", "end": "..."},
        )
    if duration and roles["start"] and not has_end and "end" not in chosen:
        raise table.error(
            "has {name}, which may be the clip's or the video's. Give {columns=} if the clip's, "
            "or else {{'end': None}}.",
            name=duration,
            columns={"duration": duration},
        )
    if time and has_end and not roles["start"] and "start" not in chosen:
        raise ask_for(table, f"has {time}, but no start in seconds", "start", "...")


def ask_for(table: Table, cause: str, role: str, name: str) -> ValueError:
    """Return an error that asks the user which column has a role, and suggests ``name``."""
    columns = {role.removesuffix("_id"): name}
    return table.error("{cause}. Choose with {columns=}.", cause=cause, columns=columns)
