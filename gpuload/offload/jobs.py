"""A decoding task on its way to another process. Its packets go through shared memory."""

import mmap
import os
import pickle
from functools import lru_cache
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuload.fetch.types import Cut, DecodeTask, PacketRun, RowPart
from gpuload.index.types import StreamInfo, VideoFile
from gpuload.plan.geometry import StoredCrop

_BUFFERS_A_WRITE = 1024
"""Linux takes no more in one call."""


class Job(NamedTuple):
    """Only what a decoder uses. Arrays and dataclasses would take several times as long to send."""

    pickled_stream: bytes
    frames: list[int]
    parts: list[tuple[list[int], StoredCrop, StoredCrop | None]]
    """Each part's slots, crop and cover."""
    runs: list[PacketRun]
    """They have no packets."""
    sizes: list[list[int]]
    """The sizes of each run's packets."""


def packed(task: DecodeTask, shared_file: int) -> Job:
    """Write the packets to the file, one after another, and return the rest."""
    packets = [packet for run in task.runs for packet in run.packets]
    offset = 0
    for first in range(0, len(packets), _BUFFERS_A_WRITE):
        offset += os.pwritev(shared_file, packets[first : first + _BUFFERS_A_WRITE], offset)
    sizes = [list(map(len, run.packets)) for run in task.runs]
    if offset != sum(map(sum, sizes)):
        raise OSError("there is no room for the packets in shared memory")
    return Job(
        _pickled(task.cut.file.stream),
        task.cut.frames.tolist(),
        [(part.slots.tolist(), part.crop, part.cover) for part in task.cut.parts],
        [run._replace(packets=[]) for run in task.runs],
        sizes,
    )


def unpacked(job: Job, shared_file: int) -> DecodeTask:
    edges = [0, *accumulate(size for sizes in job.sizes for size in sizes)]
    memory = memoryview(mmap.mmap(shared_file, edges[-1], access=mmap.ACCESS_READ))
    packets = (memory[start:stop] for start, stop in pairwise(edges))
    runs = [
        run._replace(packets=list(islice(packets, len(sizes))))
        for run, sizes in zip(job.runs, job.sizes, strict=True)
    ]
    parts = [
        RowPart(number, 0, np.array(slots), crop, cover)
        for number, (slots, crop, cover) in enumerate(job.parts)
    ]
    file = VideoFile(Path(), (0, 0), pickle.loads(job.pickled_stream))
    return DecodeTask(Cut(file, parts, np.array(job.frames), spans=[]), runs)


@lru_cache(maxsize=256)
def _pickled(stream: StreamInfo) -> bytes:
    return pickle.dumps(stream)
