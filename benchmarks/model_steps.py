"""Torch operators a frame, and CPU time, for a training step of the default model.

Each version of gpuload has a process of its own, and they take their steps in turn.
"""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

_MIXED = np.random.default_rng(0).lognormal(np.log(7), 1, 32).clip(1, 32).round().astype(int)
CASES = {
    "One clip of 32 frames": [32],
    "32 clips of 1 to 32 frames": _MIXED.tolist(),
    "8 rows of 16 frames": [16] * 8,
    "32 rows of 16 frames": [16] * 32,
}
"""The length of each row."""


class _Counting(TorchDispatchMode):
    operators = 0

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.operators += 1
        return operator(*args, **kwargs or {})


def _use(source: Path | None) -> None:
    torch.set_num_threads(1)
    if source is not None:
        sys.path.insert(0, str(source))


@cache
def _training(case: str, side: int, compiled: bool) -> tuple[Callable[[], Any], Any]:
    """Return a function that gives the loss, and the optimiser."""
    from gpuload.nn import RecurrentAttention  # It is the version that `_use` chose.

    torch.manual_seed(0)
    model, lengths = RecurrentAttention(10), torch.tensor(CASES[case])
    mask = torch.arange(max(CASES[case])) < lengths[:, None]
    video = torch.randint(256, (*mask.shape, 3, side, side), dtype=torch.uint8)
    labels = torch.arange(len(mask)) % 10
    carried = {"state": model.initial_state(len(mask))} if compiled else {}

    def loss() -> Any:
        return model(video, mask, **carried).loss(labels)

    optimizer = torch.optim.Adam(model.parameters())
    return torch.compile(loss, fullgraph=True, dynamic=False) if compiled else loss, optimizer


def operators_a_frame(case: str, side: int) -> float:
    """Forward and backward, with views and what a step needs only once, for each place along T."""
    loss, optimizer = _training(case, side, False)
    optimizer.zero_grad()
    with _Counting() as counted:  # type: ignore[no-untyped-call]
        loss().backward()
    return float(counted.operators / max(CASES[case]))


def step_ms(case: str, side: int, compiled: bool = False) -> float:
    loss, optimizer = _training(case, side, compiled)
    start = time.process_time()
    optimizer.zero_grad()
    loss().backward()
    optimizer.step()
    return 1000 * (time.process_time() - start)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--against",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A checkout of another version of gpuload.",
)
@click.option("--side", type=click.IntRange(1), default=128, help="Of the pictures, in pixels.")
@click.option("--rounds", type=click.IntRange(1), default=20, help="Steps of each case.")
@click.option("--compile", "compiling", is_flag=True, help="Also compile the last case.")
def main(against: Path | None, side: int, rounds: int, compiling: bool) -> None:
    if against and not (against / "gpuload").is_dir():
        raise click.BadParameter(f"{against} has no gpuload folder.", param_hint="--against")
    sources = [None, against] if against else [None]
    click.echo("| Batch | Operators a frame | Step, ms | Times as fast |\n|---|---|---|---|")
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn, _use, (s,))) for s in sources]
        runs = [(case, False) for case in CASES] + [(list(CASES)[-1], True)] * compiling
        for case, compiled in runs:
            counts = [
                f"{pool.submit(operators_a_frame, case, side).result():.0f}" for pool in pools
            ]
            ways = [(pool, compiled and pool is pools[0]) for pool in pools]
            times = [
                [pool.submit(step_ms, case, side, way).result() for pool, way in ways]
                for _ in range(2 + rounds)
            ][2:]
            medians = [f"{statistics.median(own):.0f}" for own in zip(*times, strict=True)]
            ratio = statistics.median(each[-1] / each[0] for each in times)
            title, counted = (f"{case}, compiled", []) if compiled else (case, counts)
            cells = [title, " against ".join(counted), " against ".join(medians), f"{ratio:.2f}"]
            click.echo(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
