"""Why a backend does not decode a file."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from gpuload._common.messages import Message


class Refusal(NamedTuple):
    backend: str
    kind: Literal["cannot run", "unfit file", "wrong frames", "failed", "out of memory"]
    """A backend has "wrong frames" if it gave them in a trial, and "failed" on the file itself."""
    cause: str = ""


def explain(refusals: Iterable[Refusal]) -> Message:
    """Return a clause that gives each reason once, and names a backend once for all its own."""
    causes: dict[str, list[str]] = {}
    for backend, kind, cause in dict.fromkeys(refusals):
        if kind == "cannot run":
            causes[cause] = []
        elif kind == "failed":
            causes[f"{backend} failed on the file"] = []
        elif kind == "out of memory":
            causes[f"{backend} ran out of GPU memory"] = []
        else:
            causes.setdefault(f"{backend} does not take a file when ", []).append(cause)
    clauses = [
        Message.joined("", [opening, Message.joined(", or ", sorted(own))])
        for opening, own in causes.items()
    ]
    return Message.joined(", and ", clauses)
