"""One of PyNvVideoCodec's decoders, on a stream of its own."""

import ctypes
import importlib.util
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from gpuload._common import streams
from gpuload._common.errors import BackendError, BadVideoError, raise_if_out_of_memory
from gpuload.decode import driver
from gpuload.decode.nvdec.card import CODECS, Card
from gpuload.decode.nvdec.formats import Format
from gpuload.decode.nvdec.packets import bare_packets
from gpuload.fetch.types import PacketRun
from gpuload.index.types import StreamInfo

_MOST_LEADING_PICTURES = 1024
_LOST = "NVDEC lost a frame, or gave one out of order. The file may be damaged."


def require_library() -> Any:
    """Import PyNvVideoCodec, or raise with the way to get it."""
    if importlib.util.find_spec("PyNvVideoCodec") is None:
        raise BackendError(
            "PyNvVideoCodec is not installed (on Linux, install gpuload's `nvdec` extra)"
        )
    for name in (driver.CUDA, driver.DECODE, driver.ENCODE):  # It needs the last even to decode.
        driver.require_library(name)
    try:
        return importlib.import_module("PyNvVideoCodec")
    except (ImportError, OSError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise BackendError(
            f"PyNvVideoCodec cannot be imported ({cause}; update the driver)"
        ) from error


class Decoder:
    """It gives pictures on ``device``, which is the card or the CPU. It must be closed."""

    def __init__(self, library: Any, card: Card, format: Format, device: torch.device) -> None:
        self.format = format
        self._library, self._card, self._device = library, card, device
        self._native: Any = None
        self._next_timestamp = 1
        self._stream_handle = card.take_stream()
        self.stream = None
        if device.type == "cuda":
            self.stream = torch.cuda.ExternalStream(self._stream_handle, device)

    def wanted_pictures(self, stream: StreamInfo, run: PacketRun) -> Iterator[Tensor]:
        """Decode a run. No picture that is not wanted is mapped or copied.

        A picture is ``[1.5 H, bytes in a row]``: the luma, and then rows of U and V in turn. Take
        each within :meth:`on_stream`. It is known by its timestamp, so the loss of one is noticed.
        """
        # No timestamp is used twice, as the library remembers those that it was told to discard.
        offset = self._next_timestamp - (run.order[0] - _MOST_LEADING_PICTURES)
        due = iter(run.wanted)
        for packet in self._packets(stream, run, offset):
            for timestamp, pixels in self._decode(packet):
                if timestamp - offset != next(due, None):
                    raise BadVideoError(_LOST)
                yield pixels
        if next(due, None) is not None:
            raise BadVideoError(_LOST)

    def on_stream(self) -> AbstractContextManager[None]:
        """Within this, the calling thread's torch operations follow the decoder's own copies."""
        return streams.on_stream(self.stream)

    def close(self) -> None:
        self._card.wait_for(self._stream_handle)
        self._native = None
        self._card.return_stream(self._stream_handle)

    def _packets(self, stream: StreamInfo, run: PacketRun, offset: int) -> Iterator[Any]:
        """Each points to bytes that last only until the next is taken."""
        wanted = set(run.wanted)
        for picture, data in bare_packets(stream, run):
            packet = self._library.PacketData()
            packet.bsl_data = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value
            packet.bsl = len(data)
            packet.pts = picture + offset
            self._next_timestamp = max(self._next_timestamp, picture + offset + 1)
            packet.discardable = picture not in wanted
            yield packet
        yield self._library.PacketData()  # An empty one brings out the pictures that are left.

    def _decode(self, packet: Any) -> list[tuple[int, Tensor]]:
        library = self._library
        try:
            if self._native is None:
                self._native = library.CreateDecoder(
                    gpuid=self._card.number,
                    codec=library.cudaVideoCodec(CODECS[self.format.codec]),
                    cudastream=self._stream_handle,
                    # Without this, a decoder that fails early frees a pointer that it never set.
                    usedevicememory=True,
                )
            frames = self._native.Decode(packet)
        except (library.PyNvVCException, library.PyNvVCExceptionUnsupported, RuntimeError) as error:
            raise_if_out_of_memory(error)
            cause = " ".join(str(error).split())[:300]
            raise BadVideoError(f"NVDEC could not decode it ({cause}).") from error
        return [(frame.timestamp, self._copy_of(frame)) for frame in frames]

    def _copy_of(self, frame: Any) -> Tensor:
        """The next packet overwrites the frame. Its own description of 10-bit planes is wrong."""
        height, width = self.format.height, self.format.width
        rows, row_bytes = height * 3 // 2, width * self.format.sample_bytes
        found = self._native.GetHeight(), self._native.GetWidth(), self._native.GetFrameSize()
        if found != (height, width, rows * row_bytes):
            raise BadVideoError(
                f"NVDEC gave a picture of {found[1]} x {found[0]} in {found[2]:,} bytes, "
                "which does not fit the file's header."
            )
        pixels = torch.empty(rows, row_bytes, dtype=torch.uint8, device=self._device)
        self._card.copy(frame.GetPtrToPlane(0), pixels, self._stream_handle)
        return pixels
