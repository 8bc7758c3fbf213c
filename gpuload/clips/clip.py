"""One labelled span of one video."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpuload.checks import is_number, require
from gpuload.clips.labels import plain_label


@dataclass(frozen=True, slots=True, init=False)
class Clip:
    """The frames of one video shown in ``[start_s, end_s)``, in seconds.

    Time 0 is the first frame that a player shows, and ``end_s=None`` is the end of the file.
    At 10 fps, 1.0 to 1.3 holds frames 10, 11 and 12. Making a clip opens no file.

    ``label`` is an int, a float, a sequence of either, or a mapping of names to those.
    ``meta`` holds anything else that you want to keep with the clip.
    """

    path: Path
    start_s: float
    end_s: float | None
    label: Any = field(hash=False)
    meta: Mapping[str, Any] | None = field(hash=False)

    def __init__(
        self,
        path: str | os.PathLike[str],
        start_s: float = 0.0,
        end_s: float | None = None,
        label: Any = None,
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"A clip's path must be a str or a Path, got {path!r}.")
        require("\0" not in os.fspath(path), "A clip's path", path, "free of NUL characters")
        require(is_number(start_s) and start_s >= 0, f"{path}: start_s", start_s, "0 s or more")
        if end_s is not None:
            valid = is_number(end_s) and end_s > start_s
            require(valid, f"{path}: end_s", end_s, f"None or later than start_s={start_s}")
        if os.fspath(path).startswith("~/"):
            path = os.path.expanduser(path)
        object.__setattr__(self, "path", path if isinstance(path, Path) else Path(path))
        object.__setattr__(self, "start_s", float(start_s))
        object.__setattr__(self, "end_s", None if end_s is None else float(end_s))
        object.__setattr__(self, "label", plain_label(label, f"{path}: label"))
        object.__setattr__(self, "meta", meta)
