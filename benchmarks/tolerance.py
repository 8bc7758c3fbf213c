"""What tolerance_s gains on sparse frames: 16 from each of some 2-minute clips of hd-b.

torchcodec gives the exact frames, so with a tolerance gpuload gives other frames than it does.
The clips overlap, so each is a batch of its own, and gpuload shares no decoding among them.
A speed is a ratio to the first loader that can run.
"""

import statistics
from functools import partial

import click
import numpy as np
import runs
from contenders import BASELINE, PYAV, Contender, fetched_tasks, field
from race import race
from workloads import DATA, SHORT_SIDE, SIZE, WORKLOADS

from gpuload import Clip
from gpuload.measure.job import Job

_OPTIONS = {"num_frames": 16, "short_side": SHORT_SIDE, "size": SIZE, "batch_size": 1}


def packets_a_frame(job: Job) -> float:
    return sum(len(run.packets) for task in fetched_tasks(job) for run in task.runs) / job.frames


def contenders_with(job: Job, tolerance_s: float) -> dict[str, Contender]:
    contenders = {name: field(job, None)[name] for name in (BASELINE, PYAV)}
    for backend in ("auto", "pyav"):
        make = partial(Job.loader, backend=backend, tolerance_s=tolerance_s)
        contenders[f"gpuload, {backend}, with the tolerance"] = Contender(
            {"": make}, tolerance=None
        )
    return contenders


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--tolerance-s", type=click.FloatRange(0), default=0.5)
@click.option("--clips", "count", type=click.IntRange(1), default=2, help="In an epoch.")
@click.option("--workers", type=click.IntRange(1), default=2, help="Each gets a core.")
@click.option("--rounds", type=click.IntRange(1), default=3, help="Epochs of each.")
@click.option("--tiny", is_flag=True, help="Only show that the benchmark runs.")
def main(tolerance_s: float, count: int, workers: int, rounds: int, tiny: bool) -> None:
    workload = WORKLOADS["hd-b"].tiny() if tiny else WORKLOADS["hd-b"]
    video, length_s = workload.video(DATA), workload.duration_s * 2 / 3
    # The frames are 7.5 GOPs apart, so a clip's start decides how deep in their GOPs they all lie.
    starts_s = [number * (workload.duration_s / 3 + 0.5) / count for number in range(count)]
    clips = [Clip(video, start_s, start_s + length_s) for start_s in starts_s]
    plan = partial(Job.plan, clips, **_OPTIONS, num_workers=workers, device="cpu")
    exact, near = plan(), plan(tolerance_s=tolerance_s)
    pairs = zip(exact.rows, near.rows, strict=True)
    moves_s = np.abs([one.times_s - other.times_s for one, other in pairs])
    click.echo(
        f"Packets a frame: {packets_a_frame(exact):.2f} exact, and {packets_a_frame(near):.2f} "
        f"with the tolerance. A frame moves {moves_s.mean():.2f} s, and {moves_s.max():.2f} s at "
        "most.\n"
    )

    shortest_s = 0 if tiny else runs.SHORTEST_S
    contenders = contenders_with(exact, tolerance_s)
    results = race(
        contenders, exact, rounds=rounds, fewer_threads=[], shortest_s=shortest_s, scratch=DATA
    )
    click.echo("| Loader | Frames/s | Speed | Frames/CPU s | Speed |\n" + "|---" * 5 + "|")
    base: list[float] = []
    for name, result in results.items():
        if result.cannot_run or result.wrong:
            click.echo(f"| {name} | {result.cannot_run or 'Its frames are wrong.'} | | | |")
            continue
        rates = [result.median, statistics.median(result.frames_per_cpu_s)]
        base = base or rates
        cells = (f"{own:.1f} | {own / first:.2f}x" for own, first in zip(rates, base, strict=True))
        click.echo(f"| {', '.join(filter(None, (name, result.way)))} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
