"""An index as bytes.

It has the 8 bytes of ``_MAGIC``; the format version, the CRC-32 of all that follows the
prefix, and the header's length, each a little-endian uint32; a JSON header, padded with spaces
to end on a multiple of 8 bytes; and then the arrays of ``_ARRAYS``, in that order.
A folder of pictures has ``pictures`` in its header, and no arrays, as they follow from that.

Format 1 had this layout and fewer fields. It gave wrong answers for some files, so an index in it
is never used, and is built again from its video.
"""

import json
import struct
import zlib
from dataclasses import asdict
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


class NewerFormatError(Exception):
    """The bytes were written by a later release."""


def to_bytes(index: VideoIndex, changed_ns: int) -> bytes:
    """``changed_ns`` is the video's status change time, which no tool can set back."""
    fields = {name: getattr(index, name) for name in _SCALARS}
    fields["identity"] = [*index.fingerprint, changed_ns]
    fields["stream"] = asdict(index.stream) | {
        name: getattr(index.stream, name).hex() for name in _STREAM_BYTES
    }
    fields["preambles"] = [[first, data.hex()] for first, data in index.preambles]
    fields["damaged_packets"] = index.damaged_packets
    kinds = {} if index.pictures else _ARRAYS
    fields["lengths"] = {name: len(getattr(index, name)) for name in kinds}
    if index.pictures:
        fields["pictures"] = [*index.pictures, index.frame_rate]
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
    magic, version, checksum, header_size = _PREFIX.unpack_from(data)
    if magic != _MAGIC or not version or checksum != zlib.crc32(memoryview(data)[_PREFIX.size :]):
        return None
    if version > FORMAT_VERSION:
        raise NewerFormatError(f"it has format {version}, and this gpuload reads {FORMAT_VERSION}")
    if version < FORMAT_VERSION:
        return None
    offset = _PREFIX.size + header_size
    try:
        fields = json.loads(data[_PREFIX.size : offset])
        values: dict[str, Any] = {name: fields[name] for name in _SCALARS}
        stream = fields["stream"]
        stream |= {name: bytes.fromhex(stream[name]) for name in _STREAM_BYTES}
        values["preambles"] = tuple(
            Preamble(n, bytes.fromhex(own)) for n, own in fields["preambles"]
        )
        values["damaged_packets"] = tuple(fields["damaged_packets"])
        stream["orientation"] = Orientation(*stream["orientation"])
        size, modified_ns, changed_ns = fields["identity"]
        if "pictures" in fields:
            names, first, rate = fields["pictures"]
            pictures = Pictures(PictureNames(*names), tuple(first))
            described = path, (size, modified_ns), StreamInfo(**stream)
            return index_of_pictures(*described, pictures, rate), changed_ns
        for name, kind in _ARRAYS.items():
            values[name] = np.frombuffer(data, kind, fields["lengths"][name], offset)
            offset += values[name].nbytes
        return VideoIndex(path, (size, modified_ns), StreamInfo(**stream), **values), changed_ns
    except (ValueError, KeyError, TypeError):
        return None
