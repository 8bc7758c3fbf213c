"""The packets that one visit to a file has read."""

from collections.abc import Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from threading import Event

from gpuload.fetch.readers import PacketReader
from gpuload.fetch.spans import MOST_HELD_BYTES
from gpuload.index.bitstream import NEVER_WRITE_ZEROS, check_for_holes
from gpuload.index.types import StreamInfo


class HeldPackets:
    """Reads each packet when it is first asked for, and keeps it for the request's other cuts."""

    def __init__(self, reader: PacketReader, stream: StreamInfo, stopping: Event | None) -> None:
        self._reader, self._stream, self._stopping = reader, stream, stopping
        self._held: dict[int, memoryview] = {}
        self._with_zeros: set[int] = set()
        self.size = 0
        """A packet keeps all of its read in memory, with any audio that lies between packets."""

    def hold(self, first: int, stop: int) -> None:
        """Read from the first to the last of these packets that are not held yet."""
        while first < stop and first in self._held:
            first += 1
        while first < stop and stop - 1 in self._held:
            stop -= 1
        if first < stop:
            self._raise_if_stopping()
            self._read(first, stop)

    def between(self, first: int, stop: int) -> list[memoryview]:
        held, numbers = self._held, range(first, stop)
        with suppress(KeyError):
            return [held[number] for number in numbers]
        self.hold(first, stop)
        return [held[number] for number in numbers]

    def look_at(self, number: int) -> memoryview:
        """Return one packet of a search, which may be long. It is kept only if there is room."""
        if number in self._held or self.size < MOST_HELD_BYTES:
            return self.between(number, number + 1)[0]
        self._raise_if_stopping()
        return self._reader.read(number, number + 1)[0].packets()[0]

    def check(self, numbers: Iterable[int]) -> None:
        """Raise if a part of one of these packets has been overwritten with zeros."""
        if not self._with_zeros:
            return
        for number in self._with_zeros.intersection(numbers):
            check_for_holes(self._stream, self._held[number])

    def _raise_if_stopping(self) -> None:
        if self._stopping and self._stopping.is_set():
            raise CancelledError

    def _read(self, first: int, stop: int) -> None:
        for block in self._reader.read(first, stop):
            self._held.update(enumerate(block.packets(), first))
            if self._stream.codec in NEVER_WRITE_ZEROS:
                self._with_zeros.update((block.with_zeros() + first).tolist())
            self.size += len(block.data)
            first += len(block.starts)
