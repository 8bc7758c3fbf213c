"""The index of one file, as plain data."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuload._common.errors import BadVideoError
from gpuload.sources.locations import Location, Video

Integers = NDArray[np.signedinteger]
Size = tuple[int, int]
"""Height and width."""

MISSING = np.iinfo(np.int64).min
"""Stands for a timestamp or position that the container does not give."""

SILENT = -1
"""The display order of a packet that gives no picture of its own."""

DEEPEST_REORDER = 16
"""No codec holds back more pictures than this, to show them in another order."""

STILL_DECODER = "pillow"
PICTURES_DECODER = "pillow, numbered"

MAX_FRAME_PIXELS = 8192 * 8192

SAME_TIME_S = 1e-3
"""Times this near are equal."""
TOLERANCE_S = SAME_TIME_S + 1e-9
"""The extra nanosecond keeps rounding from deciding exact ties."""


class Orientation(NamedTuple):
    """How a stored picture is turned upright: transpose first, then flip."""

    transpose: bool = False
    flip_y: bool = False
    flip_x: bool = False


@dataclass(frozen=True, slots=True)
class StreamInfo:
    """All that a decoder needs besides the packets. The size is the stored one, not upright."""

    codec: str
    decoder: str
    tag: str
    extradata: bytes
    width: int
    height: int
    pixel_format: str
    bits_per_coded_sample: int
    reorder_depth: int
    colorspace: int
    full_range: bool
    transfer: int
    """An ``AVColorTransferCharacteristic``, as ``colorspace`` is an ``AVColorSpace``."""
    interlaced: bool
    orientation: Orientation
    proxy_fps: float | None = None
    """In a proxy, the most frames a second that it holds."""
    palette: bytes = b""
    """The colours of a picture with a palette, where the container holds them."""

    @property
    def still(self) -> bool:
        """Whether the file is one picture, which is its only packet."""
        return self.decoder == STILL_DECODER

    @property
    def numbered(self) -> bool:
        """Whether the video is a folder of pictures, each of which is one packet."""
        return self.decoder == PICTURES_DECODER

    @property
    def plain_pixel_format(self) -> str:
        """The pixel format without the "j" that only repeats ``full_range``."""
        return self.pixel_format.replace("yuvj", "yuv")

    @property
    def hdr(self) -> bool:
        return self.transfer in (16, 18)  # PQ and HLG.

    @property
    def upright_size(self) -> tuple[int, int]:
        """Height and width as shown."""
        stored = self.height, self.width
        return stored[::-1] if self.orientation.transpose else stored


class NumberedPacket(NamedTuple):
    number: int
    data: bytes | memoryview
    is_keyframe: bool


class Preamble(NamedTuple):
    """Headers that a decoder needs before each keyframe, from this packet to the next preamble."""

    first_packet: int
    data: bytes


class PictureNames(NamedTuple):
    """The names of a folder's pictures: ``length`` of them, which count up from ``first``."""

    prefix: str
    digits: int
    """A shorter number is padded with zeros to this length."""
    suffix: str
    first: int
    length: int

    def name(self, frame: int) -> str:
        return f"{self.prefix}{self.first + frame:0{self.digits}}{self.suffix}"


class Pictures(NamedTuple):
    """All that is known of a folder of pictures, besides its stream."""

    names: PictureNames
    first_bytes: int
    """The size of the first picture, from which the stream is taken."""


class Damage(NamedTuple):
    """Packets from this number on are lost, or may follow some that are."""

    packet: int
    reason: str


@dataclass(frozen=True, slots=True)
class PacketTable:
    """A stream's packets as the container lists them, in decoding order and its time base."""

    positions: Integers
    sizes: Integers
    pts: Integers
    dts: Integers
    keyframe: NDArray[np.bool_]
    discard: NDArray[np.bool_]
    """Hidden by an edit list: decoded where needed, never shown."""
    last_duration: int
    damage: Damage | None
    direct: bool = False
    """Each packet is exactly the bytes at its position."""

    def starting_at(self, start: int) -> "PacketTable":
        """Make ``start`` the first keyframe, and leave out the packets that damage has spoilt."""
        if self.damage and self.damage.packet <= start:
            raise BadVideoError(f"{self.damage.reason}. Replace or remove the file.")
        keyframe = self.keyframe.copy()
        keyframe[:start], keyframe[start] = False, True
        table = replace(self, keyframe=keyframe)
        return table.before(self.damage.packet) if self.damage else table

    def before(self, packet: int) -> "PacketTable":
        columns = ("positions", "sizes", "pts", "dts", "keyframe", "discard")
        return replace(self, **{name: getattr(self, name)[:packet] for name in columns})


@dataclass(frozen=True, slots=True, eq=False)
class VideoFile:
    """The part of an index that stays in memory. Its size does not depend on the file's length."""

    named: Location
    fingerprint: tuple[int, int]
    stream: StreamInfo
    frame_rate: float | None = None
    changed_ns: int | None = None
    """With the rest of its version, its index can be found again without asking the storage."""
    working_directory: Path | None = None
    """To join it to a relative path for each file would take a third of a warm start."""
    is_doubtful: bool = False
    """What is known of it was shipped, and had not been compared with the file."""

    @property
    def path(self) -> Location:
        """It is absolute."""
        folder, named = self.working_directory, self.named
        return folder / named if folder and isinstance(named, Path) else named

    @property
    def video(self) -> Video:
        return Video(self.path, self.frame_rate)

    @classmethod
    def of(cls, index: "VideoIndex") -> "VideoFile":
        return cls(index.path, index.fingerprint, index.stream, index.frame_rate)


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class VideoIndex:
    """Packets are numbered in decoding order, and frames in the order that a player shows them."""

    path: Location
    fingerprint: tuple[int, int]
    """Size and modification time, which tell when the index no longer fits the file."""
    stream: StreamInfo

    positions: Integers
    sizes: Integers
    direct: bool
    """Each packet is exactly the bytes at its position, so reading it needs no demuxer."""
    order: Integers
    """For each packet, its picture's place in the decoder's output, or ``SILENT``."""
    has_silent_packets: bool

    keyframes: Integers
    """Packets that may be places to start. Fetching checks each one that it uses."""
    keyframe_timestamps: Integers
    closed_gops: bool
    """No sign was found of a picture that refers back across a keyframe."""

    frame_packets: Integers
    times_s: NDArray[np.float64]
    duration_s: float
    damage: str | None
    """Why the video stops at ``duration_s``, if it should have gone on."""

    preambles: tuple[Preamble, ...] = ()
    has_unflagged_keyframes: bool = False
    """Some are plain I pictures, in long stretches where the container flags no keyframe."""
    assumes_no_b_pictures: bool = False
    """Its timestamps only rise, and the packets that were looked at gave no reason to doubt it."""
    assumes_own_headers: bool = False
    """Each keyframe that was looked at has its own headers, so one with none is not trusted."""
    damaged_packets: tuple[int, ...] = ()
    """Those in which a decode of the whole file has found damage, if there has been one."""
    misread_by_format_1: bool = False
    """An index of format 1 may have given other frames, times or pixels, and so may its proxy."""
    frame_rate: float | None = None
    """With a rate, the path is a folder of numbered pictures."""
    pictures: Pictures | None = None
    """It comes with a rate. The arrays follow from the two, as ``index_of_pictures`` makes them."""
    source_size: Size | None = None
    """In a proxy, the upright size of the original video, if its tag has that."""
    is_complete_proxy: bool = False
    """Its tag says that it has dropped none of the original's frames."""

    @property
    def has_every_frame(self) -> bool:
        """Whether its frames are known to be all those of the original video."""
        return self.is_complete_proxy or self.stream.proxy_fps is None

    @property
    def original_size(self) -> Size | None:
        """The upright size that annotations are in. An early proxy does not know it."""
        return self.source_size if self.stream.proxy_fps else self.stream.upright_size

    @property
    def video(self) -> Video:
        return Video(self.path, self.frame_rate)

    @property
    def has_open_keyframes(self) -> bool:
        """Whether a picture may refer back across one of ``keyframes``."""
        return self.has_unflagged_keyframes or not self.closed_gops

    @property
    def tolerance_s(self) -> float:
        return tolerance_of(self.duration_s, len(self.times_s))


def tolerance_of(duration_s: float, frames: int) -> float:
    """Times this near are equal: 1 ms, or less where that could be a whole frame."""
    return min(TOLERANCE_S, duration_s / frames / 4)


def index_of_pictures(
    path: Location,
    fingerprint: tuple[int, int],
    stream: StreamInfo,
    pictures: Pictures,
    frame_rate: float,
) -> VideoIndex:
    """Each picture is a keyframe. None is measured, so all are taken to be the first one's size."""
    count = pictures.names.length
    numbers, times_s = (row[:count] for row in _counted(1 << count.bit_length(), frame_rate))
    return VideoIndex(
        path=path,
        fingerprint=fingerprint,
        stream=stream,
        positions=np.broadcast_to(0, count),
        sizes=np.broadcast_to(pictures.first_bytes, count),
        direct=True,
        order=numbers,
        has_silent_packets=False,
        keyframes=numbers,
        keyframe_timestamps=numbers,
        closed_gops=True,
        frame_packets=numbers,
        times_s=times_s,
        duration_s=count / frame_rate,
        damage=None,
        frame_rate=frame_rate,
        pictures=pictures,
    )


@lru_cache(maxsize=64)
def _counted(count: int, frame_rate: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Folders share these numbers and times, so a long one's index takes no memory of its own."""
    numbers = np.arange(count)
    times_s = numbers / frame_rate
    numbers.flags.writeable = times_s.flags.writeable = False
    return numbers, times_s
