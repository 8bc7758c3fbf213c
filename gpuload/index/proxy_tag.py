"""The mark by which a proxy says that it is one, wherever it is moved and however it is listed."""

import re

from gpuload._common.errors import BadVideoError

FORMAT_VERSION = 1

_TAG = re.compile(r"gpuload proxy, format (\d{1,9})\b(?:, (\d+(?:\.\d+)?(?:e[-+]\d+)?) fps)?")


def write_tag(fps: float) -> str:
    """The text for the container's comment."""
    return f"gpuload proxy, format {FORMAT_VERSION}, {float(fps)!r} fps"


def read_tag(comment: str) -> float | None:
    """The frames a second that a proxy holds, or ``None`` for any other file.

    Whatever follows them is ignored, so that more can be added within this format.
    """
    if not (match := _TAG.match(comment)):
        return None
    if int(match[1]) > FORMAT_VERSION:
        raise BadVideoError(
            f"is a proxy of format {match[1]}, and this gpuload reads up to {FORMAT_VERSION}. "
            "Upgrade gpuload."
        )
    return float(match[2] or 0) or None
