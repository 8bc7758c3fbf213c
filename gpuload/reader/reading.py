"""The way of one read: plan, fetch, decode. It is a batch of one row."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from gpuload._common.watch import Watch
from gpuload._common.workers import Workers
from gpuload.batch.buffer import BatchBuffer
from gpuload.batch.transfer import DeviceTransfer
from gpuload.clips import Clip
from gpuload.decode.routing import Router
from gpuload.fetch.packets import fetch
from gpuload.fetch.read_ahead import ReadAhead, Wait
from gpuload.fetch.requests import plan_requests
from gpuload.fetch.types import Cut, CutRules, RowPart
from gpuload.index.types import Integers, VideoFile, VideoIndex
from gpuload.loader.video.decoding import Decoding, Report
from gpuload.plan.choosing import Pick
from gpuload.plan.geometry import Crop
from gpuload.plan.rows import Row
from gpuload.sources.in_memory import is_remote

_CUTS_A_THREAD = 4
_LEAST_CUT_PIXELS = 2e6
"""Less than this is decoded in about the time that another thread and decoder take to start."""


@dataclass(frozen=True, slots=True)
class RoutedVideo:
    """All that a reader needs in order to read. It serves only the process that made it."""

    clip: Clip
    file: VideoFile
    index: VideoIndex
    crop: Crop
    router: Router
    transfer: DeviceTransfer
    process: int

    def read(self, frames: Integers, timeout_s: float | None) -> Tensor:
        """Return ``[T, 3, H, W]``. No thread outlasts the call, unless its read has stalled."""
        if not len(frames):
            shape = 0, 3, self.crop.y.length, self.crop.x.length
            return torch.empty(shape, dtype=torch.uint8, device=self.transfer.device)
        threads = torch.get_num_threads()  # It is 1 in a DataLoader's worker.
        try:
            with Workers(threads if threads > 1 else 0, Watch(timeout_s)) as workers:
                decode = partial(self._decode, frames, workers, threads)
                # A demuxer in the main thread would take Ctrl-C for the end of the file.
                row, buffer = (
                    workers.call(decode) if timeout_s or not self.index.direct else decode()
                )
            return buffer.finish([row])[0]
        finally:
            self.transfer.host_memory.release()

    def _decode(self, frames: Integers, workers: Workers, threads: int) -> tuple[Row, BatchBuffer]:
        file, index, stopping = self.file, self.index, workers.stopping

        # Plan: work out which packets hold the frames.
        size = file.stream.upright_size
        box = 0, 0, size[1], size[0]
        row = Row(Pick(0, 0), self.clip, frames, index.times_s[frames], self.crop, box, size, None)
        part = RowPart(0, 0, row.sorted_frames, self.crop.as_stored(file.stream.orientation))
        backend = self.router.routes[file].backends[0]
        rules = _shared_among(threads, backend.cut_rules(file.stream, part.crop.pixels), part, file)
        requests = list(plan_requests([part], file, index, rules))

        # Fetch: only from a URL is it worth more threads to read ahead of the decoders.
        is_far = is_remote(file.path) and len(requests) > 1
        read_ahead = ReadAhead(0, workers.watch, is_remote=is_far)
        try:
            fetches: dict[Cut, Wait] = {}
            for request in requests:
                task = partial(fetch, request, index, stopping)
                fetches |= dict.fromkeys(request.cuts, read_ahead.submit(task, request.size))

            # Decode: each task is dropped as it ends, and its packets with it.
            buffer = BatchBuffer([row], 1, self.transfer)
            decoding = Decoding(self.router, lambda _: index, [row], buffer, stopping, {})
            tasks: deque[Callable[[], Report]] = deque(
                partial(decoding.run, backend, {cut: fetches.pop(cut) for cut in group})
                for group in backend.group(list(fetches))
            )
            if len(tasks) > 1:
                tasks = deque(map(workers.submit, tasks))
            while tasks:
                if error := tasks.popleft()().errors.get(row):
                    raise error
        finally:
            read_ahead.stop()
        for (_, failed), reason in decoding.rescues.items():
            self.router.move_off(file, failed, reason)
        return row, buffer


def _shared_among(threads: int, rules: CutRules, part: RowPart, file: VideoFile) -> CutRules:
    """A loader's threads have other rows to decode. Here they need more cuts of the one."""
    reach = int(part.frames[-1] - part.frames[0] + 1) * file.stream.height * file.stream.width
    cuts = min(_CUTS_A_THREAD * threads, int(reach / _LEAST_CUT_PIXELS))
    if threads == 1 or cuts < 2:
        return rules
    return rules._replace(preferred_slots=min(rules.preferred_slots, -(-len(part.slots) // cuts)))
