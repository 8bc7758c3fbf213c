"""What a stream's packets really are, going by their own headers and not the container's flags."""

from collections import deque

from gpuload._common.errors import BadVideoError
from gpuload.index.bitstream import PARSED_CODECS, Entry, Picture, picture_reader
from gpuload.index.preambles import HeadersInForce
from gpuload.index.sequence import may_reorder
from gpuload.index.trials import is_intra_only, true_keyframes
from gpuload.index.types import NumberedPacket, StreamInfo
from gpuload.index.units import MPEG_CODECS, NAL_CODECS, length_size

HEAD_BYTES = 256
"""This much of a packet mostly reaches the header of its picture."""


class Survey:
    """It is given all of a stream's packets or some of them, in decoding order."""

    def __init__(self, stream: StreamInfo) -> None:
        self.entries: dict[int, Entry] = {}
        """What each packet is that the container flags as a keyframe, or that may be one."""
        self.unshown: list[int] = []
        self.b_pictures: list[int] = []
        self.headers = HeadersInForce(stream)
        self._stream = stream
        self._read = picture_reader(stream)
        self._needs_trial = stream.codec not in PARSED_CODECS and not is_intra_only(stream)
        self._has_start_codes = stream.codec in MPEG_CODECS or (
            stream.codec in NAL_CODECS and not length_size(stream)
        )
        self._spread_keyframes: list[NumberedPacket] = []
        self._last_keyframe: deque[NumberedPacket] = deque(maxlen=1)

    @property
    def may_reorder(self) -> bool:
        """Whether pictures may be shown in another order than they are stored in."""
        return may_reorder(self._stream) or self.headers.have_changed

    def add(self, number: int, data: memoryview, *, is_flagged: bool) -> None:
        if self._stream.codec not in PARSED_CODECS:
            if is_flagged:
                self._add_unparsed_keyframe(NumberedPacket(number, bytes(data), is_keyframe=True))
            return
        try:
            # A search of all the bytes for start codes would take longer than reading them.
            head_may_do = self._has_start_codes and not is_flagged
            picture = self._read(data[:HEAD_BYTES] if head_may_do else data)
            if head_may_do and not picture.has_header:
                picture = self._read(data)
            is_keyframe = is_flagged or picture.entry > Entry.NONE
            if is_keyframe or (picture.may_set_up and self._stream.codec in NAL_CODECS):
                self.headers.take_packet(number, data, is_keyframe=is_keyframe)
        except BadVideoError:  # Damage is left for the clips that need the packet.
            picture = Picture(Entry.CLEAN if is_flagged else Entry.NONE)
        if is_flagged or picture.entry > Entry.NONE:
            self.entries[number] = picture.entry
        if not picture.is_shown:
            self.unshown.append(number)
        if picture.is_b:
            self.b_pictures.append(number)

    def reaches_picture(self, head: memoryview) -> bool:
        """Whether the start of a packet is enough for :meth:`add`."""
        try:
            return self._read(head).has_header
        except BadVideoError:
            return False

    def has_false_flags(self) -> bool:
        """Where no header is read, a decoder tries a few of the flagged keyframes."""
        tried = [*self._spread_keyframes, *self._last_keyframe]
        return len(tried) > 1 and len(true_keyframes(self._stream, tried)) < len(tried)

    def _add_unparsed_keyframe(self, packet: NumberedPacket) -> None:
        self.entries[packet.number] = Entry.CLEAN
        if not self._needs_trial:
            return
        if len(self.entries).bit_count() == 1:  # The first, second, fourth, eighth and so on.
            self._spread_keyframes.append(packet)
            self._last_keyframe.clear()
        else:
            self._last_keyframe.append(packet)
