"""The plain data that passes from the plan, through fetching, to a decoder."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gpuload._common import small_arrays
from gpuload.index.bitstream import Entry
from gpuload.index.types import Integers, PictureNames, VideoFile
from gpuload.plan.geometry import StoredCrop

Sharing = Literal["under one cover", "at one scale", "always"]


class CutRules(NamedTuple):
    """How a backend needs its packets to be cut."""

    entry: Entry
    """The least kind of keyframe that it can start from."""
    sharing: Sharing
    """When rows that overlap in a file can be served by one decode."""
    preferred_slots: int = sys.maxsize
    """A cut with more slots is divided at a keyframe."""
    most_slots: int = sys.maxsize
    """A cut with more slots is divided anywhere, although that GOP is then decoded again."""


@dataclass(frozen=True, eq=False)
class RowPart:
    """Successive slots along ``T`` in one row of a batch, and what they show."""

    row: int
    first_slot: int
    slots: Integers
    """The number of the frame in each slot. It may repeat, but never goes back."""
    crop: StoredCrop
    cover: StoredCrop | None = None
    """A crop that holds this one and those of other views, and is scaled once for them all."""
    frames: Integers = field(init=False)
    """The frames of the slots, each once."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "frames", small_arrays.unique(self.slots))

    @property
    def scaled(self) -> StoredCrop:
        """The pixels that are scaled for this part. Only a chunk's cover is flipped already."""
        return self.cover or self.crop._replace(flip_y=False, flip_x=False)


class Span(NamedTuple):
    """The packets ``[first, stop)`` of a file, from a flagged keyframe on."""

    first: int
    stop: int
    wanted: list[int]
    """The pictures that are wanted from them, by their ``VideoIndex.order``, ascending."""


@dataclass(frozen=True, slots=True, eq=False)
class Cut:
    """What a decoder goes through in one pass, for all the rows that it serves."""

    file: VideoFile
    parts: list[RowPart]
    frames: Integers
    """The frames of all the parts, each once, ascending."""
    spans: list[Span]


@dataclass(frozen=True, slots=True, eq=False)
class Request:
    """One visit to a file, which fetches the packets of one or more cuts."""

    file: VideoFile
    entry: Entry
    cuts: list[Cut]
    reads: list[range]
    """Each is a range of packet numbers that is read at once."""
    whole_pixels: int
    """How much there is to decode for the whole of these rows, here and in their other requests."""
    size: int
    """About how many bytes it will read."""


class PacketRun(NamedTuple):
    """Packets that a fresh decoder can take, from a keyframe up to the last wanted picture."""

    packets: list[memoryview]
    order: list[int]
    """Each packet's ``VideoIndex.order``, which names its picture."""
    wanted: list[int]
    """The values of ``order`` that were asked for, ascending."""
    keyframes: set[int]
    """The values of ``order`` that the container flags as keyframes."""
    set_ups: list[int]
    """The places in ``packets`` of all that may change the decoder's settings."""
    rest: "Callable[[], Iterator[PacketRun]] | None" = None
    """A run that is too long to hold has only its first packets here. This reads the others."""
    names: PictureNames | None = None
    """The names of the files, by ``order``, if each packet is a picture of a folder."""

    def pieces(self) -> "Iterator[PacketRun]":
        """Yield this, and then the rest of the run, a piece at a time. They share ``wanted``."""
        yield self
        if self.rest:
            yield from self.rest()

    def whole(self) -> "PacketRun":
        """Return the run with all its packets, however much memory that takes."""
        whole = PacketRun([], [], self.wanted, set(), [])
        for piece in self.pieces():
            whole.set_ups.extend(len(whole.packets) + place for place in piece.set_ups)
            whole.packets.extend(piece.packets)
            whole.order.extend(piece.order)
            whole.keyframes.update(piece.keyframes)
        return whole


class DecodeTask(NamedTuple):
    """A cut with its packets, which is all that a decoder is given."""

    cut: Cut
    runs: list[PacketRun]


class Fetched(NamedTuple):
    """The answer to a request."""

    tasks: dict[Cut, DecodeTask]
    size: int
    """The bytes that it holds in memory."""
