"""What a format finds in a file."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from gpuload.clips.readers.places import Place
from gpuload.clips.segments import Segments
from gpuload.labels.classes import Classes
from gpuload.sources.locations import Location

Missing = Literal["raise", "skip", "keep"]


class Annotation(NamedTuple):
    """One clip, as the file has it."""

    place: Place
    video: str
    """The path from the root. If the video is searched for, this is its usual place."""
    start_s: float = 0.0
    end_s: float | None = None
    label: Any = None
    """An id, a number, a name, text for any of those, a list of them, or a dict of heads."""
    meta: Any = None
    """A dict, a ``PackedMeta`` or ``None``."""
    subset: str | None = None
    fault: str | None = None
    """Why this annotation of an official file gives no clip. One warning counts all of these."""
    frame_rate: float | None = None
    """With a rate of its own, the video is a folder or archive of pictures."""
    segments: Segments | None = None


@dataclass(slots=True)
class Contents:
    """All of a file's annotations, and what its format says about them."""

    annotations: list[Annotation]
    classes: Classes = field(default_factory=dict)
    """The ids and names that the dataset fixes, if it does."""
    spare_names: Classes = field(default_factory=dict)
    """Names for ids that get none in any other way."""
    search: bool = False
    """Whether a video is known by its name alone, and may lie in any folder under the root."""
    verbatim: bool = False
    """Whether paths and labels are already exactly those of the clips."""
    root: Location | None = None
    """The folder that paths start from, if it is not the user's root."""
    first_picture: str | None = None
    """If the dataset comes as tars of frames, each of them starts with this picture."""


def span_fault(start_s: float, end_s: float, video_s: float | None) -> str | None:
    """Say why a span gives no clip in a video of that length, or return ``None`` if it does."""
    if end_s <= start_s:
        return "does not end after its start"
    if video_s is not None and start_s >= video_s:
        return "starts past the end of the video"
    return None
