"""A decoding task on its way to another process. Its packets go through shared memory."""

import mmap
import os
from dataclasses import replace
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from gpuload.fetch.types import DecodeTask
from gpuload.index.types import VideoFile

_BUFFERS_A_WRITE = 1024
"""Linux takes no more in one call."""


class Job(NamedTuple):
    task: DecodeTask
    """It has no packets, and no path, which might hold a secret or a whole video."""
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
    cut = replace(task.cut, file=VideoFile(Path(), (0, 0), task.cut.file.stream))
    return Job(DecodeTask(cut, [run._replace(packets=[]) for run in task.runs]), sizes)


def unpacked(job: Job, shared_file: int) -> DecodeTask:
    edges = [0, *accumulate(size for sizes in job.sizes for size in sizes)]
    memory = memoryview(mmap.mmap(shared_file, edges[-1], access=mmap.ACCESS_READ))
    packets = (memory[start:stop] for start, stop in pairwise(edges))
    runs = [
        run._replace(packets=list(islice(packets, len(sizes))))
        for run, sizes in zip(job.task.runs, job.sizes, strict=True)
    ]
    return DecodeTask(job.task.cut, runs)
