"""All the contenders on one workload: a trial of their ways, a check, and then timed rounds."""

import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import runs
from contenders import BASELINE, DECORD, FLOOR, PYAV, ROUNDED_BOXES, Contender
from peers import has_random_boxes

from gpuload._common.progress import progress
from gpuload.measure.job import Job
from gpuload.measure.peer import in_one_line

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

    def add_check(self, saved: runs.Saved) -> None:
        self.peak_bytes = saved.peak_bytes
        if saved.timing and not self.wrong:
            self.add_round(saved.timing)

    def forget_rounds(self) -> None:
        self.frames_per_s, self.frames_per_cpu_s, self.first_batch_s = [], [], []

    def add_round(self, timing: runs.Timing) -> None:
        self.frames_per_s.append(timing.frames_per_s)
        self.frames_per_cpu_s.append(timing.frames_per_cpu_s)
        self.first_batch_s += [timing.first_batch_s] if timing.first_batch_s else []


def race(
    contenders: dict[str, Contender],
    job: Job,
    *,
    rounds: int,
    fewer_threads: list[int],
    shortest_s: float,
    scratch: Path,
    passes: int = 1,
) -> dict[str, Result]:
    """A timed epoch goes through the clips ``passes`` times, and the check only once."""
    results = {name: Result() for name in contenders}
    for name in progress(list(contenders), "Trying ways", "loader"):
        with _noting_failure(results[name]):
            results[name].way = _best_way(contenders[name], job)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        _check(contenders, job, results, Path(folder))
    if passes > 1:
        job = Job.plan(job.clips * passes, **job.options)
        for result in results.values():
            result.forget_rounds()

    turns = [(name, None) for name in contenders] + [(n, t) for t in fewer_threads for n in _SCALED]
    # Interleaved, and every other round backwards, so that a noisy minute hurts everyone alike.
    order = [turn for number in range(rounds) for turn in turns[:: -1 if number % 2 else 1]]
    for name, result in results.items():
        if result.frames_per_s:  # Its check was its first round.
            order.remove((name, None))
    for name, threads in progress(order, "Timing", "epoch"):
        if (result := results[name]).cannot_run:
            continue
        own = replace(job, options=job.options | {"num_workers": threads}) if threads else job
        with _noting_failure(result):
            timing = runs.timing(contenders[name], result.way, own, shortest_s)
            if threads:
                result.by_threads.setdefault(threads, []).append(timing.frames_per_s)
            else:
                result.add_round(timing)
    return results


def _best_way(contender: Contender, job: Job) -> str:
    if len(contender.ways) == 1:
        return next(iter(contender.ways))
    trial = replace(job, rows=job.rows[::_TRIAL_SHARE])

    def rate(way: str) -> float:
        timing = runs.timing(contender, way, trial, 0)
        return timing.frames_per_s if contender.on_gpu else timing.frames_per_cpu_s

    # CPU time is the less noisy, and lets two ways run at once, so that no core waits.
    with ThreadPoolExecutor(1 if contender.on_gpu else 2) as threads:
        rates = dict(zip(contender.ways, threads.map(rate, contender.ways), strict=True))
    return max(rates, key=lambda way: rates[way])


def _check(
    contenders: dict[str, Contender], job: Job, results: dict[str, Result], folder: Path
) -> None:
    """Compare every frame of an epoch with gpuload's on PyAV, and note the peak memory."""
    exact, rounded, found = folder / "exact", folder / "rounded", folder / "found"
    answers = [exact]
    if has_random_boxes(job):
        runs.save_frames(ROUNDED_BOXES, "", job, rounded)
        answers.append(rounded)
    results[PYAV].add_check(runs.save_frames(contenders[PYAV], "", job, exact))
    others = [name for name in contenders if name not in (PYAV, FLOOR)]
    for name in progress([n for n in others if not results[n].cannot_run], "Checking", "loader"):
        contender, result = contenders[name], results[name]
        with _noting_failure(result):
            saved = runs.save_frames(contender, result.way, job, found)
            allowed = answers if contender.may_round_boxes else [exact]
            error = min(runs.worst_difference(job, found, answer) for answer in allowed)
            result.worst_difference, result.wrong = error, error > contender.tolerance_on(job)
            result.add_check(saved)


@contextmanager
def _noting_failure(result: Result) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        result.cannot_run = in_one_line(error)
