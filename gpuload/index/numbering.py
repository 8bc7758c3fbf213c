"""Which of a folder's names are its numbered pictures, and in what order. Nothing is read here."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from gpuload._common.errors import BadVideoError
from gpuload._common.wording import counted
from gpuload.index.types import PictureNames

_NUMBERED = re.compile(
    r"(.*[^0-9]|)([0-9]{1,18})([^0-9]*\.(?:jpe?g|png|webp|bmp|tiff?))", re.IGNORECASE | re.DOTALL
)
_FLOW_PREFIXES = ("flow_x_", "flow_y_", "x_", "y_")
"""mmaction2 and TSN keep optical flow under these names, in the folder of the frames."""


def is_frame(name: str) -> bool:
    return bool(_NUMBERED.fullmatch(name)) and not name.startswith((".", *_FLOW_PREFIXES))


def numbered_pictures(names: Iterable[str]) -> PictureNames | None:
    """Return ``None`` if there are none, and raise unless they count up one by one."""
    series: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        series[match[1], match[3]].append(match[2])
    frames = {ends: own for ends, own in series.items() if ends[0] not in _FLOW_PREFIXES} or series
    if not frames:
        return None
    if len(frames) > 1:
        one, other, *_ = sorted(min(own).join(ends) for ends, own in frames.items())
        raise BadVideoError(
            f"its pictures are named in more than one way, as {one} and {other} are. "
            "Keep one series in each folder."
        )
    ((ends, numerals),) = frames.items()
    numerals.sort(key=int)
    pictures = PictureNames(ends[0], len(numerals[0]), ends[1], int(numerals[0]), len(numerals))
    numbers = range(pictures.first, pictures.first + pictures.length)
    if numerals != [str(number).zfill(pictures.digits) for number in numbers]:
        raise BadVideoError(_fault_of(numerals, ends, pictures))
    return pictures


def _fault_of(numerals: list[str], ends: tuple[str, str], pictures: PictureNames) -> str:
    for before, after in pairwise(numerals):
        if int(before) == int(after):
            twins = " and ".join(sorted([before.join(ends), after.join(ends)]))
            return f"{twins} have the same number. Remove one of them."
    if missing := int(numerals[-1]) - pictures.first + 1 - len(numerals):
        before, after = next((a, b) for a, b in pairwise(numerals) if int(b) > int(a) + 1)
        return (
            f"its numbers have a gap between {before.join(ends)} and {after.join(ends)}, and it "
            f"lacks {counted(missing, 'picture')} in all. Later frames would get wrong times, so "
            "restore what is missing, or number the pictures again."
        )
    odd = next(own for own in numerals if own != str(int(own)).zfill(pictures.digits))
    return (
        f"{pictures.name(0)} and {odd.join(ends)} are not padded with zeros to the same length. "
        "Rename the pictures so that all are, or none."
    )
