"""Working on a CUDA stream from any thread. With no stream, as on the CPU, nothing is done."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

Mark = torch.cuda.Event | None


@contextmanager
def on_stream(stream: torch.cuda.Stream | None) -> Iterator[None]:
    if stream is None:
        yield
        return
    # A new thread is on cuda:0. Restoring its stream there would make a context on that GPU.
    with torch.cuda.device(stream.device), torch.cuda.stream(stream):
        yield


def mark(stream: torch.cuda.Stream | None) -> Mark:
    """Return the point that the stream has been given work up to."""
    return None if stream is None else stream.record_event()
