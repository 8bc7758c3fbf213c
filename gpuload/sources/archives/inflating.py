"""Reading a deflated member at random, in bounded memory.

Such a member can only be inflated from its start. So the state of the inflating is remembered at
intervals, and a later read goes on from the nearest one. The latest blocks are remembered too.
"""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

from gpuload._common.errors import BadVideoError
from gpuload._common.memory import Memory
from gpuload._common.turns import Turns
from gpuload._common.watch import Step
from gpuload.sources.archives.types import Member
from gpuload.sources.locations import Location
from gpuload.sources.versions import Version

DAMAGED = "is damaged in its zip, or is not the size that the zip says. Download the zip again."

_BLOCK_BYTES = 1 << 20
_MOST_MARKS = 256
"""For each member. In one of more than so many blocks, the marks are further apart."""
_MOST_READ_BYTES = 8 << 20
_LEAST_FED_BYTES = 4 << 10
_STATE_BYTES = 44 << 10
_CHECKED_KEPT = 4096


class _Mark(NamedTuple):
    """All that it takes to go on inflating from the start of a block."""

    block: int
    state: Any
    packed_position: int
    checksum: int


_blocks: Memory[bytes] = Memory(32 << 20, lambda block: len(block) + (1 << 10))
_marks: Memory[_Mark] = Memory(96 << 20, lambda m: _STATE_BYTES + len(m.state.unconsumed_tail))
_checked: Memory[bool] = Memory(_CHECKED_KEPT, lambda _: 1)
_turns = Turns()


class Inflater:
    """``read`` gives the member's deflated bytes."""

    def __init__(
        self,
        path: Location,
        version: Version,
        member: Member,
        read: Callable[[int, memoryview], None],
        was_checked: bool,
    ) -> None:
        self._path, self._key, self._member, self._read = path, (path, version), member, read
        self._last_block = (member.size - 1) // _BLOCK_BYTES
        self._blocks_a_mark = self._last_block // _MOST_MARKS + 1
        self._is_checked = was_checked or bool(_checked.get(self._key))
        self._at: _Mark | None = None
        self._packed, self._packed_start = memoryview(b""), 0

    def read_into(self, position: int, target: memoryview) -> None:
        """Fill ``target``, which must lie within the member."""
        if not self._is_checked:
            self._reach(self._last_block, self._last_block)
        last = (position + len(target) - 1) // _BLOCK_BYTES
        while target:
            number, offset = divmod(position, _BLOCK_BYTES)
            block = _blocks.get((self._key, number)) or self._reach(number, last)
            piece = memoryview(block)[offset : offset + len(target)]
            target[: len(piece)] = piece
            position, target = position + len(piece), target[len(piece) :]

    def _reach(self, number: int, last_wanted: int) -> bytes:
        """Return block ``number``. Reading goes as far ahead as ``last_wanted`` should lie."""
        at = self._nearest(number)
        if number - at.block < self._blocks_a_mark:
            return self._inflate_until(at, number, last_wanted)
        with _turns.at(self._path):  # One thread makes a long pass, and the others use its marks.
            return self._inflate_until(self._nearest(number), number, last_wanted)

    def _inflate_until(self, at: _Mark, number: int, last_wanted: int) -> bytes:
        self._at = None
        is_small = self._last_block < _MOST_READ_BYTES // _BLOCK_BYTES
        while True:
            with Step("reading", self._path):
                block, following = self._next_block(at, last_wanted)
            if is_small or at.block == number:  # A long pass would push out all that is in use.
                _blocks.put((self._key, at.block), block)
            if following.block > self._last_block:
                return block
            if not following.block % self._blocks_a_mark:
                _marks.put((self._key, following.block), _copied(following))
            if at.block == number:
                self._at = following
                return block
            at = following

    def _nearest(self, number: int) -> _Mark:
        own = self._at if self._at and self._at.block <= number else None
        step = self._blocks_a_mark
        for block in range(number - number % step, own.block if own else 0, -step):
            if mark := _marks.get((self._key, block)):
                return _copied(mark)
        return own or _Mark(0, zlib.decompressobj(-zlib.MAX_WBITS), 0, 0)

    def _next_block(self, at: _Mark, last_wanted: int) -> tuple[bytes, _Mark]:
        """Inflate one block, which uses up ``at``. It never gives more than the zip has said."""
        member, state, position = self._member, at.state, at.packed_position
        is_last = at.block == self._last_block
        size = min(_BLOCK_BYTES, member.size - at.block * _BLOCK_BYTES)
        pieces, lacking = [], size + is_last  # One byte more shows a member that is too long.
        while lacking and not state.eof:
            ahead = lacking + (last_wanted - at.block) * _BLOCK_BYTES
            fed = self._packed_at(position, self._packed_size_of(ahead))
            fed = fed[: self._packed_size_of(lacking)]
            try:
                pieces.append(state.decompress(fed, lacking))
            except zlib.error:
                raise BadVideoError(DAMAGED) from None
            if not (fed or pieces[-1]):
                break
            position += len(fed) - len(state.unconsumed_tail)
            lacking -= len(pieces[-1])
        block = b"".join(pieces)
        checksum = zlib.crc32(block, at.checksum)
        if len(block) != size or (is_last and checksum != member.checksum):
            raise BadVideoError(DAMAGED)
        if is_last:
            self._is_checked = True
            _checked.put(self._key, True)
        return block, _Mark(at.block + 1, state, position, checksum)

    def _packed_size_of(self, count: int) -> int:
        return count * self._member.packed_size // self._member.size + _LEAST_FED_BYTES

    def _packed_at(self, position: int, likely_needed: int) -> memoryview:
        """Return some of the deflated bytes from ``position`` on, or none at their end."""
        if not 0 <= position - self._packed_start < len(self._packed):
            left = self._member.packed_size - position
            count = min(likely_needed + likely_needed // 16, _MOST_READ_BYTES, left)
            self._packed, self._packed_start = memoryview(bytearray(count)), position
            if count:
                self._read(position, self._packed)
        return self._packed[position - self._packed_start :]


def _copied(mark: _Mark) -> _Mark:
    return mark._replace(state=mark.state.copy())
