"""How much a loader slows the thread that trains, given a core to spare. Linux only.

A step takes a batch of four 2 s clips of `small` at 8 fps, from a loader with one worker, and then
runs many tiny torch operators, as a loop that drives a GPU does.

Each loop has a process of its own, in the middle of a long epoch. They take one step each in turn,
so that the machine's noise falls on all alike. While one steps, the others and their workers are
frozen, so no loader gains or loses by the pauses.
"""

import logging
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from importlib.util import find_spec
from itertools import repeat
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import psutil
import torch
import usage
from contenders import BASELINE, DECORD, PYAV
from numpy.typing import NDArray
from peers import TorchcodecReader
from torch.utils.data import DataLoader, Dataset
from workloads import DATA, SMALL, Workload

from gpuload import Clip
from gpuload._common.progress import progress
from gpuload.measure.job import Job

ALONE = "the loop alone"

_BATCH_SIZE, _CLIP_S = 4, 2
_OPERATORS = 150_000
_STEPS_A_ROUND = 4
_FIRST_STEPS = 6
"""These are not timed: a loader starts its workers in them, and gets ahead of the loop."""
_SPARE_STEPS = 50
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["gpuload.measure.peer", "gpuload.measure.stages"])

MakeLoader = Callable[[Job], Iterable[Any]]


class Step(NamedTuple):
    whole_s: float
    taking_s: float
    """The part of it that went on getting the batch, and on freeing the one before."""
    kept_waiting_s: float
    """For how long, in the rest of the step, the thread was not running."""
    sleeps: int
    """How often it had to sleep then, as it does when another thread has the GIL."""


class _TorchcodecClips(Dataset[torch.Tensor]):
    def __init__(self, job: Job) -> None:
        self._read, self._rows = TorchcodecReader(job, steps_inside=2), job.rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, number: int) -> torch.Tensor:
        return self._read(self._rows[number])


def _data_loader(job: Job) -> Iterable[Any]:
    """The worker makes whole batches, which leaves the least to the training process."""
    clips = _TorchcodecClips(job)
    return DataLoader(clips, _BATCH_SIZE, num_workers=1, multiprocessing_context="fork")


def _no_loader(job: Job) -> Iterable[Any]:
    return repeat(None)


_LOADERS: dict[str, tuple[str, MakeLoader]] = {
    ALONE: ("torch", _no_loader),
    BASELINE: ("torchcodec", _data_loader),
    DECORD: ("decord", partial(Job.loader, backend="decord")),
    PYAV: ("av", partial(Job.loader, backend="pyav")),
}
"""Each has the package that it needs."""


def _train(make_loader: MakeLoader, job: Job, operators: int, turns: Connection) -> None:
    logging.getLogger("gpuload").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    batches, state, change = iter(make_loader(job)), torch.zeros(8), torch.ones(8)
    while turns.recv():
        start = time.perf_counter()
        _batch = next(batches)
        taken, cpu_s, sleeps = time.perf_counter(), time.thread_time(), _sleeps()
        for _ in range(operators):
            state = state + change
        end, cpu_s = time.perf_counter(), time.thread_time() - cpu_s
        turns.send(Step(end - start, taken - start, end - taken - cpu_s, _sleeps() - sleeps))


def _sleeps() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


class Loop:
    """A training process, which is frozen with its workers except while it takes a step."""

    def __init__(self, make_loader: MakeLoader, job: Job, operators: int) -> None:
        self._turns, theirs = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_train, args=(make_loader, job, operators, theirs))
        self._process.start()
        theirs.close()

    def step(self) -> Step:
        family = usage.family(self._process.pid)  # To look afterwards would give them more time.
        _for_each(family, psutil.Process.resume)
        self._turns.send(True)
        step: Step = self._turns.recv()
        _for_each(family, psutil.Process.suspend)
        return step

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess, BrokenPipeError):
            _for_each(usage.family(self._process.pid), psutil.Process.resume)
            self._turns.send(False)
        self._process.join()


def _for_each(processes: list[psutil.Process], act: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            act(process)


def _job(workload: Workload, data: Path, steps: int) -> Job:
    """The clips start anywhere in a GOP, and those of one batch do not overlap."""
    video, rng = workload.video(data), np.random.default_rng(0)
    places = max(workload.duration_s // (2 * _CLIP_S), 1)
    clips = []
    for _ in range(steps):
        chosen = rng.choice(places, _BATCH_SIZE, replace=places < _BATCH_SIZE)
        starts_s = _CLIP_S * (2 * chosen + rng.random(_BATCH_SIZE))
        clips += [Clip(video, start_s, start_s + _CLIP_S) for start_s in starts_s.tolist()]
    options = {"batch_size": _BATCH_SIZE, "num_workers": 1, "device": "cpu", "index_dir": False}
    return Job.plan(clips, **workload.loading | options)


def _rounds(names: list[str], job: Job, operators: int, count: int) -> NDArray[np.float64]:
    """Start new loops. Return their mean steps, as ``[round, loop, field of Step]``."""
    rng = np.random.default_rng()
    steps = np.empty((count * _STEPS_A_ROUND, len(names), len(Step._fields)))
    with ExitStack() as stack:
        loops = [
            stack.enter_context(closing(Loop(_LOADERS[name][1], job, operators))) for name in names
        ]
        for loop in loops:
            for _ in range(_FIRST_STEPS):
                loop.step()
        for turn in steps:
            for number in rng.permutation(len(loops)):
                turn[number] = loops[number].step()
    means: NDArray[np.float64] = steps.reshape(count, _STEPS_A_ROUND, len(names), -1).mean(axis=1)
    return means


def median_with_range(ratios: NDArray[np.float64]) -> tuple[float, float, float]:
    """Return the median of ``[start, round]``, and its 95% interval by the bootstrap.

    Whole starts are drawn too, as a process may be a little quicker or slower all its life.
    """
    rng, (starts, rounds) = np.random.default_rng(0), ratios.shape
    chosen_starts = rng.integers(starts, size=(2000, starts, 1))
    chosen_rounds = rng.integers(rounds, size=(2000, starts, rounds))
    medians = np.median(ratios[chosen_starts, chosen_rounds], axis=(1, 2))
    low, high = np.quantile(medians, [0.025, 0.975]).tolist()
    return float(np.median(ratios)), low, high


def _table(names: list[str], steps: NDArray[np.float64]) -> Iterator[str]:
    """``steps`` is ``[start, round, loop, field of Step]``."""
    baseline = BASELINE if BASELINE in names else ALONE
    whole_s = steps[..., 0]
    yield (
        "| Loop | Step, ms | Taking the batch, ms | Kept waiting, ms | Sleeps "
        f"| Slower than {baseline} | 95% interval |"
    )
    yield "|---" * 7 + "|"
    for number, name in enumerate(names):
        *seconds, sleeps = np.median(steps[:, :, number], axis=(0, 1))
        times = " | ".join(f"{1e3 * own:.1f}" for own in seconds)
        ratios = whole_s[..., number] / whole_s[..., names.index(baseline)]
        median, low, high = median_with_range(ratios - 1)
        against = "|" if name == baseline else f"{median:+.1%} | {low:+.1%} to {high:+.1%}"
        yield f"| {name} | {times} | {sleeps:.0f} | {against} |"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--starts", type=click.IntRange(1), default=4, help="Times that the loops begin anew."
)
@click.option("--rounds", type=click.IntRange(1), default=6, help="Of 4 steps, after each start.")
@click.option("--tiny", is_flag=True, help="A small video and short steps: only to see it run.")
@click.option("--data", type=click.Path(file_okay=False, path_type=Path), default=DATA)
def main(starts: int, rounds: int, tiny: bool, data: Path) -> None:
    names = []
    for name, (package, _) in _LOADERS.items():
        if find_spec(package):
            names.append(name)
        else:
            click.echo(f"{name} cannot run: {package} is not installed.")
    workload, operators = (SMALL.tiny(), 10) if tiny else (SMALL, _OPERATORS)
    job = _job(workload, data, _FIRST_STEPS + rounds * _STEPS_A_ROUND + _SPARE_STEPS)
    steps = [
        _rounds(names, job, operators, rounds) for _ in progress(range(starts), "Timing", "start")
    ]
    click.echo("\n".join(_table(names, np.array(steps))))


if __name__ == "__main__":
    main()
