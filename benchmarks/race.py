"""All the contenders on one workload: a trial of their ways, a check, and then timed rounds."""

import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import runs
from contenders import BASELINE, DECORD, FLOOR, PYAV, Contender

from gpuload._common.progress import progress
from gpuload.measure.job import Job
from gpuload.measure.peer import last_line

_SCALED = (BASELINE, DECORD, PYAV, FLOOR)
_TRIAL_SHARE = 4


@dataclass
class Result:
    way: str = ""
    frames_per_s: list[float] = field(default_factory=list)
    """Of each round, as are the next two."""
    frames_per_cpu_s: list[float] = field(default_factory=list)
    first_batch_s: list[float] = field(default_factory=list)
    by_threads: dict[int, list[float]] = field(default_factory=dict)
    """Frames a second in each round, with fewer cores."""
    peak_bytes: int | None = None
    worst_difference: float | None = None
    wrong: bool = False
    cannot_run: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.frames_per_s)


def race(
    contenders: dict[str, Contender],
    job: Job,
    *,
    rounds: int,
    fewer_threads: list[int],
    shortest_s: float,
    scratch: Path,
) -> dict[str, Result]:
    results = {name: Result() for name in contenders}
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        expected, found = Path(folder, "expected"), Path(folder, "found")
        results[PYAV].peak_bytes = runs.save_frames(contenders[PYAV], "", job, expected)
        for name in progress([name for name in contenders if name != PYAV], "Checking", "loader"):
            contender, result = contenders[name], results[name]
            with _noting_failure(result):
                result.way = _best_way(contender, job)
                if name != FLOOR:
                    result.peak_bytes = runs.save_frames(contender, result.way, job, found)
                    error = result.worst_difference = runs.worst_difference(job, found, expected)
                    result.wrong = error > (contender.tolerance or 255)

    turns = [(name, None) for name in contenders] + [(n, t) for t in fewer_threads for n in _SCALED]
    # Interleaved, and every other round backwards, so that a noisy minute hurts everyone alike.
    order = [turn for number in range(rounds) for turn in turns[:: -1 if number % 2 else 1]]
    for name, threads in progress(order, "Timing", "epoch"):
        if (result := results[name]).cannot_run:
            continue
        own = replace(job, options=job.options | {"num_workers": threads}) if threads else job
        with _noting_failure(result):
            timing = runs.timing(contenders[name], result.way, own, shortest_s)
            if threads:
                result.by_threads.setdefault(threads, []).append(timing.frames_per_s)
                continue
            result.frames_per_s.append(timing.frames_per_s)
            result.frames_per_cpu_s.append(timing.frames_per_cpu_s)
            result.first_batch_s += [timing.first_batch_s] if timing.first_batch_s else []
    return results


def _best_way(contender: Contender, job: Job) -> str:
    if len(contender.ways) == 1:
        return next(iter(contender.ways))
    trial = replace(job, rows=job.rows[::_TRIAL_SHARE])
    timings = {way: runs.timing(contender, way, trial, 0) for way in contender.ways}
    if contender.on_gpu:
        return max(timings, key=lambda way: timings[way].frames_per_s)
    return max(timings, key=lambda way: timings[way].frames_per_cpu_s)  # This is less noisy.


@contextmanager
def _noting_failure(result: Result) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        result.cannot_run = last_line(error)
