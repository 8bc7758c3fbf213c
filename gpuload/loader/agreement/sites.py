"""Where in the program a rank is. This is how ranks know which of their loops go together."""

import inspect
from contextlib import suppress
from typing import Any

from torch import distributed

from gpuload.loader.state import digest

_PASSED_OVER = ("gpuload.loader.", "tqdm.")
"""Often only one rank has a progress bar."""
_LAUNCHER = "multiprocessing.process"


def call_site() -> str:
    """Return a digest of the functions and lines that led here. A node may keep them anywhere."""
    calls, frame = [], inspect.currentframe()
    while frame and (module := str(frame.f_globals.get("__name__"))) != _LAUNCHER:
        if not module.startswith(_PASSED_OVER):
            calls.append(f"{frame.f_code.co_qualname}:{frame.f_lineno}")
        frame = frame.f_back
    return digest([" ".join(calls).encode()])


def collectives_so_far() -> int:
    """Count the default group's collectives, or return 0 if its backend does not."""
    with suppress(RuntimeError, AttributeError):
        group: Any = distributed.distributed_c10d._get_default_group()
        return int(group._get_sequence_number_for_group())
    return 0
