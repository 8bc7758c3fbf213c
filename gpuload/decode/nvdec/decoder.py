"""One of PyNvVideoCodec's decoders, on a stream of its own."""

import ctypes
import importlib.util
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from gpuload._common.errors import BackendError, BadVideoError, raise_if_out_of_memory
from gpuload.decode import driver
from gpuload.decode.nvdec.card import CODECS, Card
from gpuload.decode.nvdec.formats import Format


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
        self._stream = None
        if device.type == "cuda":
            self._stream = torch.cuda.ExternalStream(self._stream_handle, device)

    def pictures(
        self, packets: Iterable[tuple[int, bytes]], order: range, wanted: Container[int]
    ) -> Iterator[tuple[int, Tensor]]:
        """Decode one run, and yield the numbers and pixels of those wanted pictures that come out.

        Args:
            packets: Each picture's number, which lies in ``order``, and its bytes.
            wanted: No other picture is mapped or copied.

        The pixels are ``[1.5 H, bytes in a row]``: the luma, and then rows of U and V in turn.
        Take each within :meth:`on_stream`.
        """
        # No timestamp is used twice, as the library remembers those that it was told to discard.
        offset = self._next_timestamp - order.start
        self._next_timestamp += len(order)
        for picture, data in packets:
            packet = self._library.PacketData()
            packet.bsl_data = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value
            packet.bsl = len(data)
            packet.pts = picture + offset
            packet.discardable = picture not in wanted
            yield from self._decode(packet, offset)
        yield from self._decode(self._library.PacketData(), offset)  # An empty one ends the run.

    @contextmanager
    def on_stream(self) -> Iterator[None]:
        """Within this, the calling thread's torch operations follow the decoder's own copies."""
        if self._stream is None:
            yield
            return
        # A new thread is on cuda:0. Restoring its stream there would make a context on that GPU.
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            yield

    def mark(self) -> torch.cuda.Event | None:
        """Return the point that the decoder's stream has been given work up to."""
        return None if self._stream is None else self._stream.record_event()

    def close(self) -> None:
        self._card.return_stream(self._stream_handle)
        self._native = None

    def _decode(self, packet: Any, offset: int) -> list[tuple[int, Tensor]]:
        library = self._library
        try:
            if self._native is None:
                self._native = library.CreateDecoder(
                    gpuid=self._card.number,
                    codec=library.cudaVideoCodec(CODECS[self.format.codec]),
                    cudastream=self._stream_handle,
                    usedevicememory=self._stream is not None,
                )
            frames = self._native.Decode(packet)
        except (library.PyNvVCException, library.PyNvVCExceptionUnsupported, RuntimeError) as error:
            raise_if_out_of_memory(error)
            cause = " ".join(str(error).split())[:300]
            raise BadVideoError(f"NVDEC could not decode it ({cause}).") from error
        return [(frame.timestamp - offset, self._copy_of(frame)) for frame in frames]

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
        address = frame.GetPtrToPlane(0)
        if self._stream is None:
            memory = (ctypes.c_uint8 * (rows * row_bytes)).from_address(address)
            return torch.frombuffer(memory, dtype=torch.uint8).view(rows, row_bytes).clone()
        layout = {"shape": (rows, row_bytes), "typestr": "|u1", "data": (address, False)}
        on_card = SimpleNamespace(__cuda_array_interface__=layout | {"version": 2})
        return torch.as_tensor(on_card, device=self._device).clone()
