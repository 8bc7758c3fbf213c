"""What views cost, on 10 s files of 340 x 256 at 30 fps, as Kinetics is usually stored.

Each row has 16 frames, 4 apart, of 224 x 224. The files are in the page cache. The cost is the
CPU time of all processes for a clip, in the best of several epochs, which take turns.
"""

from importlib.util import find_spec
from typing import Any

import click
import usage
from workloads import DATA, KINETICS

from gpuload import VideoLoader

_COMMON = {"num_frames": 16, "stride": 4, "size": 224, "batch_size": 4, "device": "cpu"}
_RANDOM = {"temporal": "random", "flip": 0.5}
_JOBS: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    "Testing, short side 224": (5, (5, 3), {"short_side": 224}),
    "Testing, short side 256": (5, (5, 3), {"short_side": 256}),
    "Training, random crop": (1, 2, _RANDOM | {"short_side": 256, "crop": "random"}),
    "Training, resized crop": (1, 2, _RANDOM | {"crop": "random_resized"}),
}
"""Each has the views to compare with, the views to measure, and its other options."""


def cpu_ms_a_clip(loaders: list[VideoLoader], clips: int, rounds: int) -> list[float]:
    best = [float("inf")] * len(loaders)
    for _ in range(rounds):
        for number, loader in enumerate(loaders):
            loader.set_epoch(0)
            len(loader)  # This indexes the files.
            start_s = usage.cpu_s()
            for _ in loader:
                pass
            best[number] = min(best[number], 1e3 * (usage.cpu_s() - start_s) / clips)
    return best


def _name(views: Any) -> str:
    return " x ".join(map(str, views if isinstance(views, tuple) else (views, 1)))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--clips", type=click.IntRange(1), default=64, help="In an epoch.")
@click.option("--rounds", type=click.IntRange(1), default=3, help="Epochs of each.")
@click.option("--tiny", is_flag=True, help="Only show that the benchmark runs.")
def main(clips: int, rounds: int, tiny: bool) -> None:
    files = (KINETICS.tiny() if tiny else KINETICS).epoch(DATA, clips)
    click.echo("| Job | Backend | Views | ms | Views | ms | Ratio |\n" + "|---" * 7 + "|")
    for title, (few, many, options) in _JOBS.items():
        for backend in ("decord", "pyav") if find_spec("decord") else ("pyav",):
            given: dict[str, Any] = _COMMON | options | {"backend": backend, "index_dir": False}
            given["num_frames"] = 2 if tiny else given["num_frames"]
            loaders = [VideoLoader(files, views=views, **given) for views in (few, many)]
            base, cost = cpu_ms_a_clip(loaders, clips, rounds)
            click.echo(
                f"| {title} | {backend} | {_name(few)} | {base:.0f} | {_name(many)} | "
                f"{cost:.0f} | {cost / base:.2f} |"
            )


if __name__ == "__main__":
    main()
