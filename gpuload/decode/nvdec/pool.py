"""Keeping decoders for the next clip, as making one takes as long as decoding a short clip."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpuload.decode.nvdec.decoder import Decoder
from gpuload.decode.nvdec.formats import Format

MOST_DECODERS = 16
"""This is two for each engine of the GPUs that have the most."""


class DecoderPool:
    """It holds at most ``MOST_DECODERS``, busy or idle. A thread waits if there is no room."""

    def __init__(self, make: Callable[[Format], Decoder]) -> None:
        self._make = make
        self._changed = threading.Condition()
        self._bytes: dict[Decoder, int] = {}
        """What each decoder, busy or idle, is expected to take."""
        self._idle: list[Decoder] = []
        """The one that has been idle the longest comes first."""
        self._to_close: set[Decoder] = set()

    @contextmanager
    def lend(self, format: Format, size: int, max_bytes: int) -> Iterator[Decoder]:
        """``size`` is what a new one would take, and ``max_bytes`` is the limit for all of them."""
        decoder, is_fit_to_keep = self._take(format, size, max_bytes), False
        try:
            yield decoder
            is_fit_to_keep = True  # One that stopped part way still holds another clip's pictures.
        finally:
            with self._changed:
                if is_fit_to_keep and decoder not in self._to_close:
                    self._idle.append(decoder)
                else:
                    self._close(decoder)
                self._changed.notify_all()

    def release(self) -> None:
        """Close the idle decoders now, and the busy ones when they come back."""
        with self._changed:
            while self._idle:
                self._close(self._idle.pop())
            self._to_close = set(self._bytes)
            self._changed.notify_all()

    def _take(self, format: Format, size: int, max_bytes: int) -> Decoder:
        with self._changed:
            while True:
                for decoder in reversed(self._idle):
                    if decoder.format == format:
                        self._idle.remove(decoder)
                        return decoder
                fits = sum(self._bytes.values()) + size <= max_bytes
                if not self._bytes or (fits and len(self._bytes) < MOST_DECODERS):
                    decoder = self._make(format)  # The slow part waits for the first packet.
                    self._bytes[decoder] = size
                    return decoder
                if self._idle:
                    self._close(self._idle.pop(0))
                else:
                    self._changed.wait()

    def _close(self, decoder: Decoder) -> None:
        del self._bytes[decoder]
        self._to_close.discard(decoder)
        decoder.close()
