"""Taking a place as a user gives it: as text, a ``Path`` or a ``UPath``."""

from pathlib import Path

from gpuload._common import checks
from gpuload._common.messages import Message
from gpuload.sources.locations import AnyLocation, Location, Url, as_location


def place_to_read(name: str, given: AnyLocation) -> Location:
    """``name`` is that of the option, or else words such as "The annotation file's path"."""
    checks.path_length(name, given)
    place = as_location(given)
    return place.expanduser() if isinstance(place, Path) else place


def place_to_write(name: str, given: AnyLocation) -> Path:
    """What we write is renamed into its place, which a bucket or a web server cannot do."""
    return local_place(name, given, "Write to a local or mounted folder, and upload from there.")


def local_place(name: str, given: AnyLocation, way_out: str = "Use a local copy.") -> Path:
    """Refuse a URL, of which ``Path`` would silently make a local folder named ``s3:``."""
    place = place_to_read(name, given)
    if isinstance(place, Url):
        subject = Message(f"{{@{name}}}") if name.isidentifier() else name
        template = "{subject} must be a local path, but {place} is a URL. {way_out}"
        raise ValueError(Message(template, subject=subject, place=place, way_out=way_out))
    return place
