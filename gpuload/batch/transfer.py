"""The way that frames reach the device, beside the training's own work."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from gpuload.batch.recycling import Recycler

Mark = torch.cuda.Event | None


class DeviceTransfer:
    """On a GPU, this has pinned memory and a CUDA stream. Elsewhere it does nothing.

    Nothing here makes the host wait for the device.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.host_memory = Recycler()
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    @property
    def uploads(self) -> bool:
        """Whether threads send frames to the device as they are decoded."""
        return self._stream is not None

    def staging(self, shape: Sequence[int]) -> Tensor:
        """Return host memory to upload from. Torch reuses it only when the upload has ended."""
        with self.aside():
            pinned = self._stream is not None
            return torch.empty(shape, dtype=torch.uint8, device="cpu", pin_memory=pinned)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Within this, the calling thread's torch operations run on the loader's stream."""
        if self._stream is None:
            yield
            return
        # A new thread is on cuda:0. Restoring its stream there would make a context on that GPU.
        with torch.cuda.device(self.device), torch.cuda.stream(self._stream):
            yield

    def mark(self) -> Mark:
        """Return the point that the loader's stream has been given work up to."""
        return None if self._stream is None else self._stream.record_event()

    def hand_over(self, tensor: Tensor, mark: Mark) -> Tensor:
        """Make a tensor that was filled up to ``mark`` safe to use on the caller's stream."""
        if mark is not None:
            stream = torch.cuda.current_stream(self.device)
            stream.wait_event(mark)
            tensor.record_stream(stream)  # Else its memory could be refilled while it is read.
        return tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Move a small tensor. An ordinary copy to a GPU would wait for all the training's work."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
