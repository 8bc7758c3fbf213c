"""An index as bytes.

It has the 8 bytes of ``_MAGIC``; the format version, the CRC-32 of all that follows the
prefix, and the header's length, each a little-endian uint32; a JSON header, padded with spaces
to end on a multiple of 8 bytes; and then the arrays of ``_ARRAYS``, in that order.
A folder of pictures has ``pictures`` in its header, and no arrays, as they follow from that.
A proxy's header may have ``source_size`` and ``is_complete_proxy``, which a release that does not
know them passes over.

Format 1 had this layout and fewer fields. It gave wrong answers for some files, so an index in it
is never used, and is built again from its video.
"""

import json
import struct
import zlib
from collections.abc import Callable
from dataclasses import fields as fields_of
from typing import Any

import numpy as np

from gpuload.index.types import (
    Orientation,
    PictureNames,
    Pictures,
    Preamble,
    StreamInfo,
    VideoIndex,
    index_of_pictures,
)
from gpuload.sources.locations import Location

FORMAT_VERSION = 2
BYTES_A_PACKET = 28

_MAGIC = b"gpuloadX"
_PREFIX = struct.Struct("<8s3I")
PREFIX_BYTES = _PREFIX.size
_SCALARS = (
    "direct",
    "has_silent_packets",
    "closed_gops",
    "duration_s",
    "damage",
    "has_unflagged_keyframes",
    "assumes_no_b_pictures",
    "assumes_own_headers",
    "misread_by_format_1",
)
_STREAM_FIELDS = [field.name for field in fields_of(StreamInfo)]
_STREAM_BYTES = ("extradata", "palette")
_ARRAYS = {
    "positions": "<i8",
    "keyframes": "<i8",
    "keyframe_timestamps": "<i8",
    "times_s": "<f8",
    "sizes": "<i4",
    "order": "<i4",
    "frame_packets": "<i4",
}

ArrayMaker = Callable[[str, str, int, int], Any]
"""It takes an array's name, type, length and offset within the bytes."""


class NewerFormatError(Exception):
    """The bytes were written by a later release."""


def to_bytes(index: VideoIndex, changed_ns: int) -> bytes:
    """``changed_ns`` is the video's status change time, which no tool can set back."""
    fields = {name: getattr(index, name) for name in _SCALARS}
    fields["identity"] = [*index.fingerprint, changed_ns]
    fields["stream"] = stream_fields(index.stream)
    fields["preambles"] = [[first, data.hex()] for first, data in index.preambles]
    fields["damaged_packets"] = index.damaged_packets
    kinds = {} if index.pictures else _ARRAYS
    fields["lengths"] = {name: len(getattr(index, name)) for name in kinds}
    if index.pictures:
        fields["pictures"] = [*index.pictures, index.frame_rate]
    if index.source_size:
        fields["source_size"] = index.source_size
    if index.is_complete_proxy:
        fields["is_complete_proxy"] = True
    header = json.dumps(fields).encode()
    header += b" " * (-(_PREFIX.size + len(header)) % 8)
    arrays = (np.ascontiguousarray(getattr(index, name), kind) for name, kind in kinds.items())
    body = b"".join([header, *(array.data for array in arrays)])
    return _PREFIX.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body), len(header)) + body


def from_bytes(data: bytes, path: Location) -> tuple[VideoIndex, int] | None:
    """Return the index of the video at ``path`` and its ``changed_ns``.

    Return ``None`` if the bytes are damaged, or in an older format.
    """
    if len(data) < _PREFIX.size:
        return None
    magic, version, checksum, _ = _PREFIX.unpack_from(data)
    if magic != _MAGIC or not version or checksum != zlib.crc32(memoryview(data)[_PREFIX.size :]):
        return None
    if version > FORMAT_VERSION:
        raise NewerFormatError(f"it has format {version}, and this gpuload reads {FORMAT_VERSION}")
    if version < FORMAT_VERSION:
        return None
    try:
        return from_header(data, path, lambda _, *where: np.frombuffer(data, *where))
    except (ValueError, KeyError, TypeError):
        return None


def header_end(prefix: bytes) -> int:
    return _PREFIX.size + int(_PREFIX.unpack_from(prefix)[-1])


def from_header(data: bytes, path: Location, make_array: ArrayMaker) -> tuple[VideoIndex, int]:
    """Do as ``from_bytes`` does, with bytes that are known to be sound and may lack the arrays."""
    offset = header_end(data)
    fields = json.loads(data[_PREFIX.size : offset])
    size, modified_ns, changed_ns = fields["identity"]
    described = path, (size, modified_ns), stream_from(fields["stream"])
    if "pictures" in fields:
        names, first, rate = fields["pictures"]
        pictures = Pictures(PictureNames(*names), first)
        return index_of_pictures(*described, pictures, rate), changed_ns
    values: dict[str, Any] = {name: fields[name] for name in _SCALARS}
    values["preambles"] = tuple(Preamble(n, bytes.fromhex(own)) for n, own in fields["preambles"])
    values["damaged_packets"] = tuple(fields["damaged_packets"])
    values["source_size"] = tuple(fields.get("source_size", ())) or None
    values["is_complete_proxy"] = fields.get("is_complete_proxy", False)
    for name, kind in _ARRAYS.items():
        values[name] = make_array(name, kind, fields["lengths"][name], offset)
        offset += len(values[name]) * values[name].dtype.itemsize
    return VideoIndex(*described, **values), changed_ns


def stream_fields(stream: StreamInfo) -> dict[str, Any]:
    """Return them as JSON values."""
    fields = {name: getattr(stream, name) for name in _STREAM_FIELDS}
    return fields | {name: fields[name].hex() for name in _STREAM_BYTES}


def stream_from(fields: dict[str, Any]) -> StreamInfo:
    parsed: dict[str, Any] = {name: bytes.fromhex(fields[name]) for name in _STREAM_BYTES}
    parsed["orientation"] = Orientation(*fields["orientation"])
    return StreamInfo(**fields | parsed)
