"""The mark by which a proxy says that it is one, wherever it is moved and however it is listed."""

import re

_TAG = re.compile(r"gpuload proxy, format \d+, (\d+(?:\.\d+)?(?:e[-+]\d+)?) fps")


def write_tag(format_version: int, fps: float) -> str:
    """The text for the container's comment."""
    return f"gpuload proxy, format {format_version}, {float(fps)!r} fps"


def read_tag(comment: str) -> float | None:
    """The frames a second that a proxy holds, or ``None`` for any other file."""
    match = _TAG.fullmatch(comment)
    return float(match[1]) if match else None
