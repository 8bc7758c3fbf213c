"""The way that frames reach the device, beside the training's own work."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from gpuload._common import streams
from gpuload._common.streams import Mark
from gpuload.batch.recycling import Recycler


class DeviceTransfer:
    """On a GPU, this has pinned memory and a CUDA stream. Elsewhere it does nothing.

    Nothing here makes the host wait for the device.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.host_memory = Recycler()
        self.uploading = threading.Lock()
        """Threads take turns to upload and convert, which bounds the device's memory."""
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

    def aside(self) -> AbstractContextManager[None]:
        """Within this, the calling thread's torch operations run on the loader's stream."""
        return streams.on_stream(self._stream)

    def mark(self) -> Mark:
        return streams.mark(self._stream)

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
